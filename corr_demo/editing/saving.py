"""Write an edited gallery. Only the shards that gain or lose a photo are written again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load_file

from corr_demo.classify.classifier import Classifier
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.disk import DiskGallery
from corr_demo.gallery.edits import Edits, rows_for_undo, settle
from corr_demo.gallery.format import MANIFEST, VERSION, Manifest, file_path, load_shard, own_files
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Index
from corr_demo.gallery.shards import SHARD_PHOTOS, hashes_in, shards_to_keep
from corr_demo.gallery.vectors import SMALL_GALLERY
from corr_demo.gallery.writer import GalleryWriter, check_destination
from corr_demo.persistence import store_classifier, store_labels, store_searches

_SHORT_SHARD = 32  # photos; merging longer ones would hold an edit up, so that is left to a build
_OF_THE_OWNER = ("compress", "asked", "changes", "whole_photo", "recalibrated")


class Stored(NamedTuple):
    """What a gallery's files say besides the classifier itself."""

    manifest: Manifest | None = None
    fitted_by_build: bytes | None = None  # the values that undoing a recalibration goes back to

    @classmethod
    def of(cls, gallery: Gallery) -> "Stored":
        if not isinstance(gallery, DiskGallery):
            return cls()
        name = gallery.manifest.fitted_by_build
        return cls(gallery.manifest, gallery.path("fitted", name).read_bytes() if name else None)


@contextmanager
def writing(folder: Path, fingerprint: str, *, patches: bool) -> Iterator[GalleryWriter]:
    """Lock a gallery's folder. If the disk fails, what had been written is deleted again."""
    try:
        with GalleryWriter(folder, fingerprint, patches=patches) as writer:
            before = set(own_files(folder))
            try:
                yield writer
            except OSError:
                with suppress(OSError):
                    used = Manifest.read(folder).files(folder) if (folder / MANIFEST).exists() else set()
                    for path in set(own_files(folder)) - before - used:
                        path.unlink()
                raise
    except OSError as error:
        raise CorrDemoError(f"Cannot save {folder}: {first_line(error)}. The gallery there is as it was") from error


def save_in_place(classifier: Classifier, stored: Stored, folder: Path, writer: GalleryWriter) -> Stored:
    """Replace the gallery that `stored` describes."""
    gallery, manifest = classifier.gallery, stored.manifest
    assert manifest is not None
    held = {name: hashes_in(load_file(file_path(folder, "photos", name))) for name in manifest.shards}
    shards, index, edits = _store_photos(gallery, gallery.edits, held, writer)
    for name in () if manifest.has_checksums else held.keys() & shards:
        writer.add_checksums(name, load_shard(folder, name, patches=manifest.patches))
    if manifest.searches and not gallery.searches:  # a refit has left them behind
        manifest = replace(manifest, searches=store_searches(classifier, writer))
    manifest = replace(manifest, shards=shards, **store_labels(index, edits, classifier.fitted, writer))
    return _commit(manifest, classifier, stored, writer)


def save_copy(classifier: Classifier, stored: Stored, folder: Path) -> None:
    """Write the whole gallery to a new folder. The copy has no removed photos, so its edits cannot be undone."""
    gallery, options = classifier.gallery, stored.manifest
    _check_new(folder)
    with writing(folder, gallery.fingerprint, patches=gallery.photos.has_patches) as writer:
        _check_new(folder)  # again, now that nobody else can write there
        shards, index, edits = _store_photos(gallery, settle(gallery.edits), {}, writer)
        compress = len(gallery) > SMALL_GALLERY if options is None or options.compress is None else options.compress
        manifest = store_classifier(classifier, shards, writer, compress=compress, labels=(index.unsearched(), edits))
        asked = {name: getattr(options, name) for name in _OF_THE_OWNER} if options else {}
        _commit(replace(manifest, **asked), classifier, stored, writer)


def _check_new(folder: Path) -> None:
    if check_destination(folder) or (folder / MANIFEST).exists():
        raise CorrDemoError(f"{folder} holds a gallery already; choose a new folder")


def _commit(manifest: Manifest, classifier: Classifier, stored: Stored, writer: GalleryWriter) -> Stored:
    fixed = {name: getattr(classifier.fitted.settings, name) for name in classifier.fitted.fixed}
    manifest = replace(
        manifest,
        k=fixed.pop("k", None),
        asked=manifest.asked | fixed,
        fitted_by_build=writer.add("fitted", stored.fitted_by_build) if stored.fitted_by_build else None,
        version=VERSION,
    )
    writer.commit(manifest)
    return stored._replace(manifest=manifest)


def _store_photos(
    gallery: Gallery, edits: Edits, held: dict[str, list[str]], writer: GalleryWriter
) -> tuple[list[str], Index, Edits]:
    """Store the photos, and those that undoing would bring back, reusing the shards that are `held` if possible.

    Return the shards' names, with the index and the edits at their rows there.
    """
    hashes, rows = gallery.photos.hashes, [*gallery.index.rows, *rows_for_undo(edits)]
    wanted = {hashes[row]: row for row in rows}
    shards = shards_to_keep(held, wanted, _SHORT_SHARD)
    kept = set(chain.from_iterable(shards.values()))
    for some in batched((content for content in wanted if content not in kept), SHARD_PHOTOS):
        shards[writer.add_shard(gallery.photos.at_rows([wanted[content] for content in some]).packed())] = list(some)
    places = {content: row for row, content in enumerate(chain.from_iterable(shards.values()))}
    moved = {row: places[hashes[row]] for row in rows}
    index = replace(gallery.index, rows=[moved[row] for row in gallery.index.rows])
    return list(shards), index, [each.at_rows(moved) for each in edits]
