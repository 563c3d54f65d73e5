"""Carry a gallery's edits over to a new listing of its source."""

import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file

from corr_demo.common.numbering import grouped
from corr_demo.common.spelling import some_names
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.editing.operations import free_source
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.checksums import UNREADABLE, Checksums
from corr_demo.gallery.edits import Edits, photo_key, renamed, settle, tombstone
from corr_demo.gallery.format import Manifest, file_path, file_pattern, read_edits, read_index
from corr_demo.gallery.index import Entry, Index
from corr_demo.gallery.shards import Place, hashes_in, jpeg_at
from corr_demo.images.photos import PackedFile

Hashes = Mapping[LabelledPhoto, str]


class Corrections:
    """The photos that were added to a gallery, relabelled in it or removed from it, and its renamed classes."""

    def __init__(self, folder: Path, manifest: Manifest | None, confirm: Callable[[str], bool]) -> None:
        self.edits: Edits = ()  # a build ends the offer to undo them
        self._listed: list[tuple[Entry, str]] = []  # the photos that came from the source, each with its hash
        self._added: dict[LabelledPhoto, str] = {}
        self._origins: dict[str, str | None] = {}
        if not _was_edited(folder, manifest):
            return
        try:
            self._read(folder, manifest)
        except (*UNREADABLE, TypeError) as error:
            if not confirm(words := f"{folder} is damaged, so this build would lose edits that were made to it."):
                raise CorrDemoError(f"{words} Nothing was changed. Restore a copy, or pass --allow-removal") from error

    def applied(self, hashes: Hashes) -> dict[LabelledPhoto, str]:
        """Return the source's photos as the owner has corrected them, followed by those that the owner added."""
        if not (self.edits or self._listed or self._added):
            return dict(hashes)
        held = self._matched(hashes)
        labels = {photo: self._label_of(photo, entry) for photo, entry in held.items()}
        # A class's new name goes to a folder's new photos, unless the source has caught up with it.
        outcomes = grouped(labels, lambda photo: photo.label)
        folders = {name: renamed(name, self.edits) for name in {photo.label for photo in hashes}}
        folders = {
            old: new for old, new in folders.items() if new in ({labels[each] for each in outcomes[old]} or {new})
        }
        left_out, corrected = self._removed(hashes, held.keys()), {}
        for photo, content in hashes.items():
            if photo not in left_out:
                label = labels.get(photo) or folders.get(photo.label, photo.label)
                corrected[replace(photo, label=label)], self._origins[photo.source] = content, photo.label
        relabelled = sum(photo.label != self._origins[photo.source] for photo in corrected)
        kept = f"{len(self._added):,} added, {relabelled:,} relabelled, {len(left_out):,} removed"
        print(f"Keeping the gallery's edits: {kept}", file=sys.stderr)
        return self._with_added(corrected)

    def noted_in(self, index: Index, photos: Mapping[LabelledPhoto, int]) -> Index:
        """Give a new index of the `applied` photos their origins and their focus."""
        origins = (self._origins.get(photo.source, photo.label) for photo in photos)
        columns = zip(index.entries(), origins, photos, strict=True)
        return Index.of_entries(entry._replace(origin=origin, focus=photo.focus) for entry, origin, photo in columns)

    def _label_of(self, photo: LabelledPhoto, entry: Entry) -> str:
        """Settle the label of a photo that both the source and the gallery have."""
        if photo.label in (entry.origin, entry.label):
            return entry.label
        # Filing it under another of the source's classes is the later word. Renaming its folder is not.
        if entry.label not in (entry.origin, renamed(entry.origin or "", self.edits)):
            if photo.label not in self._former_labels:
                return entry.label
            print(f"{photo.source} was relabelled, but the source has moved it since, and wins", file=sys.stderr)
        return renamed(photo.label, self.edits)

    @cached_property
    def _former_labels(self) -> set[str | None]:
        return {entry.origin for entry, _ in self._listed}

    def _removed(self, hashes: Hashes, held: Collection[LabelledPhoto]) -> set[LabelledPhoto]:
        """Find the removed photos by their content, or by their name if no file has that content any more."""
        tombstones = [each for edit in self.edits for each in edit.removed.items()]
        contents, listed = {content for _, content in tombstones}, set(map(photo_key, hashes.values()))
        names = {name for name, content in tombstones if content not in listed}
        marks = {photo: tombstone(photo.source, content) for photo, content in hashes.items() if photo not in held}
        if changed := [photo.source for photo, (name, _) in marks.items() if name in names]:
            print(f"Leaving out {some_names(changed)}: removed earlier, though changed since", file=sys.stderr)
        return {photo for photo, (name, content) in marks.items() if content in contents or name in names}

    def _with_added(self, listed: dict[LabelledPhoto, str]) -> dict[LabelledPhoto, str]:
        """An added photo that the source has too becomes the source's, unless it has a focus. It keeps its label."""
        by_key, differing = {photo_key(content): photo for photo, content in listed.items()}, []
        for photo, content in self._added.items():
            if twin := by_key.get(photo_key(content)):
                differing += [twin.source] if twin.label != photo.label else []
                del listed[twin]
            if twin and not photo.focus:
                listed[replace(twin, label=photo.label)] = content
            else:
                source = free_source(photo.source, self._origins)
                listed[replace(photo, source=source)], self._origins[source] = content, None
        if differing:
            print(
                f"Keeping the gallery's labels of {some_names(differing)}, though the source's differ", file=sys.stderr
            )
        return listed

    def _matched(self, hashes: Hashes) -> dict[LabelledPhoto, Entry]:
        """Find the gallery's photos in the source by their content, or by their name if they were saved again."""
        copies, held = grouped(hashes, hashes.__getitem__), {}
        names = {(photo.source, content) for photo, content in hashes.items()}
        known = {content for _, content in self._listed}
        changed = {photo.source: [photo] for photo, content in hashes.items() if content not in known}
        # Among copies, the one of the same name goes first.
        for entry, content in sorted(self._listed, key=lambda each: (each[0].source, each[1]) not in names):
            if free := [photo for photo in copies[content] or changed.get(entry.source, []) if photo not in held]:
                held[min(free, key=lambda photo: photo.source != entry.source)] = entry
        return held

    def _read(self, folder: Path, manifest: Manifest | None) -> None:
        """Keep as much as can be read, and raise at the end if that is not all."""
        if manifest is None:
            raise ValueError("its manifest is lost")
        entries = read_index(folder, manifest.index).entries()
        places = [place for name in manifest.shards for place in _places_in(folder, name)]
        is_whole = True
        for entry in entries:
            content, place = places[entry.row]
            if entry.origin is not None:
                self._listed.append((entry, content))
                # Without its hash a photo is found by its name, which may have changed.
                is_whole &= bool(content) or entry.origin == entry.label
            elif place is None:
                is_whole = False
            else:  # the display copy stands in for the original, in case it has to be embedded again
                shard, row = place
                width, height = shard["sizes"][row].tolist()
                copy = PackedFile(entry.source, partial(jpeg_at, place), size=(width, height))
                focus = tuple((x, y) for x, y in entry.focus)
                self._added[LabelledPhoto(copy, entry.source, entry.label, focus=focus)] = content
        self.edits = settle(read_edits(folder, manifest))
        if not is_whole:
            raise ValueError("an edited photo is damaged")


def _places_in(folder: Path, name: str) -> list[tuple[str, Place | None]]:
    """List each photo's hash, if it can be read, and where its display copy is, if that is undamaged."""
    try:
        shard = load_file(file_path(folder, "photos", name))
    except UNREADABLE:
        return [("", None)] * len(load_file(file_path(folder, "patches", name))["embeddings"])
    recorded = None
    with suppress(*UNREADABLE):
        recorded = {
            key: each for key, each in load_arrays(file_path(folder, "checksums", name)).items() if key in shard
        }
    checksums = Checksums(name, shard, recorded)
    return [
        (content, None if checksums.damaged_parts(row) else (shard, row))
        for row, content in enumerate(hashes_in(shard))
    ]


def _was_edited(folder: Path, manifest: Manifest | None) -> bool:
    """Without a manifest, this goes by the files that are left."""
    if manifest.edits if manifest else any(folder.glob(file_pattern("edits"))):
        return True
    indexes = [manifest.index] if manifest else [path.stem for path in folder.glob(file_pattern("index"))]
    with suppress(*UNREADABLE, TypeError):
        return any(read_index(folder, name).origins is not None for name in indexes)
    return False
