"""Carry a gallery's edits over to a new listing of its source."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file

from corr_demo.common.numbering import grouped
from corr_demo.common.spelling import some_names
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.editing.operations import free_source
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.checksums import UNREADABLE, Checksums
from corr_demo.gallery.edits import Edits, photo_key, settle
from corr_demo.gallery.format import Manifest, file_path, read_edits, read_index
from corr_demo.gallery.index import Entry, Index
from corr_demo.gallery.shards import hashes_in, jpeg_at
from corr_demo.images.photos import PackedFile

Hashes = Mapping[LabelledPhoto, str]


class Corrections:
    """The photos that were added to a gallery, relabelled in it or removed from it, and its renamed classes."""

    def __init__(self, folder: Path, manifest: Manifest | None, confirm: Callable[[str], bool]) -> None:
        self.edits: Edits = ()  # a build ends the offer to undo them
        self._listed: list[tuple[Entry, str]] = []  # the photos that came from the source, each with its hash
        self._added: dict[LabelledPhoto, str] = {}
        self._origins: dict[str, str | None] = {}
        if manifest is None or not (manifest.edits or _has_corrections(folder, manifest)):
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
        removed, held = {each for edit in self.edits for each in edit.removed}, self._matched(hashes)
        former_labels, corrected, moved = {entry.origin for entry, _ in self._listed}, {}, []
        for photo, content in hashes.items():
            if (entry := held.get(photo)) or content not in removed:
                label = self._renamed(photo.label)
                if entry and entry.label != self._renamed(entry.origin or ""):
                    # Moving it to another of the source's classes since is the later word. Renaming a folder is not.
                    if photo.label == entry.origin or photo.label not in former_labels:
                        label = entry.label
                    elif label != entry.label:
                        moved.append(photo.source)
                corrected[replace(photo, label=label)], self._origins[photo.source] = content, photo.label
        if moved:
            print(f"The source has moved {some_names(moved)} since they were relabelled, so it wins", file=sys.stderr)
        relabelled = sum(photo.label != self._origins[photo.source] for photo in corrected)
        kept = f"{len(self._added):,} added, {relabelled:,} relabelled, {len(hashes) - len(corrected):,} removed"
        print(f"Keeping the gallery's edits: {kept}", file=sys.stderr)
        return self._with_added(corrected)

    def noted_in(self, index: Index, photos: Mapping[LabelledPhoto, int]) -> Index:
        """Give a new index of the `applied` photos their origins and their focus."""
        origins = (self._origins.get(photo.source, photo.label) for photo in photos)
        columns = zip(index.entries(), origins, photos, strict=True)
        return Index.of_entries(entry._replace(origin=origin, focus=photo.focus) for entry, origin, photo in columns)

    def _with_added(self, listed: dict[LabelledPhoto, str]) -> dict[LabelledPhoto, str]:
        """An added photo that has since come into the source is the source's, unless it has a focus to keep."""
        by_key = {photo_key(content): photo for photo, content in listed.items()}
        for photo, content in self._added.items():
            if twin := by_key.get(photo_key(content)):
                if not photo.focus:
                    continue
                listed.pop(twin, None)
            source = free_source(photo.source, self._origins)
            label = twin.label if twin else photo.label
            listed[replace(photo, source=source, label=label)], self._origins[source] = content, None
        return listed

    def _matched(self, hashes: Hashes) -> dict[LabelledPhoto, Entry]:
        """Find the gallery's photos in the source by their content. Among copies, the same name goes first."""
        copies, held = grouped(hashes, hashes.__getitem__), {}
        names = {(photo.source, content) for photo, content in hashes.items()}
        for entry, content in sorted(self._listed, key=lambda each: (each[0].source, each[1]) not in names):
            free = [photo for photo in copies[content] if photo not in held]
            if free:
                held[min(free, key=lambda photo: photo.source != entry.source)] = entry
        return held

    def _renamed(self, label: str) -> str:
        renames = (edit.renamed for edit in self.edits if edit.renamed)
        return reduce(lambda name, rename: rename[1] if name == rename[0] else name, renames, label)

    def _read(self, folder: Path, manifest: Manifest) -> None:
        """Keep as much as can be read, and raise at the end if that is not all."""
        entries, places = read_index(folder, manifest.index).entries(), []
        for name in manifest.shards:
            shard, recorded = (
                load_file(file_path(folder, "photos", name)),
                load_arrays(file_path(folder, "checksums", name)),
            )
            checksums = Checksums(name, shard, {key: each for key, each in recorded.items() if key in shard})
            places += [(shard, row, content, checksums) for row, content in enumerate(hashes_in(shard))]
        is_whole = True
        for entry in entries:
            shard, row, content, checksums = places[entry.row]
            if entry.origin is not None:
                self._listed.append((entry, content))
            elif checksums.damaged_parts(row):
                is_whole = False
            else:  # the display copy stands in for the original, in case it has to be embedded again
                width, height = shard["sizes"][row].tolist()
                copy = PackedFile(entry.source, partial(jpeg_at, (shard, row)), size=(width, height))
                focus = tuple((x, y) for x, y in entry.focus)
                self._added[LabelledPhoto(copy, entry.source, entry.label, focus=focus)] = content
        self.edits = settle(read_edits(folder, manifest))
        if not is_whole:
            raise ValueError("an added photo is damaged")


def _has_corrections(folder: Path, manifest: Manifest) -> bool:
    with suppress(*UNREADABLE, TypeError):
        return read_index(folder, manifest.index).origins is not None
    return False
