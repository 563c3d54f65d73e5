"""A gallery may be the only copy of its photos, so a rebuild keeps what it can, and asks before it drops much."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load_file

from corr_demo.errors import CorrDemoError
from corr_demo.gallery.checksums import UNREADABLE
from corr_demo.gallery.format import MANIFEST, Index, Manifest, file_path
from corr_demo.gallery.shards import hashes_in
from corr_demo.gallery.sources.paths import PathIndex
from corr_demo.gallery.sources.photos import LabelledPhoto
from corr_demo.images import Photo, photo_or_problem
from corr_demo.spelling import label_spelling, some_names

_FEW_PHOTOS = 5


class HeldPhoto(NamedTuple):
    """One that the gallery has now. Where its files are damaged, some of this is empty."""

    source: str
    label: str
    content: str  # its hash


def _held_photos(folder: Path, manifest: Manifest | None) -> list[HeldPhoto]:
    if not (folder / MANIFEST).is_file():
        return []
    names = manifest.shards if manifest else [path.stem for path in folder.glob("photos/*.safetensors")]
    shards = [_hashes_of(folder, name) for name in names]
    contents = [content for some in shards for content in some]
    with suppress(*UNREADABLE, TypeError):
        if manifest:
            index = Index.read(folder, manifest.index)
            # Rows count through the shards, so one shard of unknown length leaves them all unknown.
            found = [contents[row] if all(shards) else "" for row in index.rows]
            return list(map(HeldPhoto, index.sources, index.labels, found))
    return [HeldPhoto("", "", content) for content in dict.fromkeys(contents)]


def _hashes_of(folder: Path, name: str) -> list[str]:
    with suppress(*UNREADABLE):
        return hashes_in(load_file(file_path(folder, "photos", name)))
    return []


class Losses:
    """`confirm` is told in words what would go, and says whether it may."""

    def __init__(self, folder: Path, manifest: Manifest | None, confirm: Callable[[str], bool]) -> None:
        self._held, self._folder, self._confirm = _held_photos(folder, manifest), folder, confirm
        self._unreadable: dict[HeldPhoto, LabelledPhoto] = {}
        self._accepted: set[HeldPhoto] = set()
        self.kept_unread = self.removed = 0

    def keep_unreadable(
        self, hashes: Mapping[LabelledPhoto, str], embedded: Collection[str]
    ) -> dict[LabelledPhoto, str]:
        """The same, except that a photo which cannot be read is what the gallery has under its name."""
        listed, known = set(hashes.values()), {each.content for each in self._held}
        absent = {each.source: each for each in self._held if each.content not in listed}
        index, kept = PathIndex(absent), {}
        for photo, content in hashes.items():
            found = index.find(photo.source) if absent and content not in known else []
            if len(found) == 1 and not isinstance(problem := photo_or_problem(photo.path), Photo):
                self._unreadable[before := absent[found[0]]] = photo
                if before.content in embedded:
                    print(f"Kept as it was. {problem}", file=sys.stderr)
                    photo, content = replace(photo, source=before.source), before.content
                    self.kept_unread += 1
            kept[photo] = content
        # A table lists a missing photo under its cell, which may be out of order.
        return kept if kept.keys() == hashes.keys() else dict(sorted(kept.items(), key=lambda each: each[0].source))

    def check(self, hashes: Mapping[LabelledPhoto, str]) -> None:
        """Raises unless a gallery of these photos lacks only a few, or what it lacks is confirmed."""
        contents, gone = set(hashes.values()), []
        sources = {photo.source for photo in hashes.keys() - self._unreadable.values()}
        for each in self._held:
            is_known = each.content.strip("0")  # and not zeroed by damage
            if not (each.content in contents if is_known else each.source in sources):
                gone.append(each)
        self.removed = len({each.content or each.source for each in gone})
        if self._accepted.issuperset(gone):
            return
        # A class that was renamed, or merged into another, has lost no photos.
        labels, sizes = {label_spelling(photo.label) for photo in hashes}, Counter(each.label for each in self._held)
        classes = [
            label
            for label, count in Counter(each.label for each in gone).items()
            if label and label_spelling(label) not in labels and 2 * count >= sizes[label]
        ]
        unreadable = [each for each in gone if each in self._unreadable]
        is_much = classes or unreadable or len(gone) > min(_FEW_PHOTOS, len(self._held) // 3)
        if is_much and not self._confirm(words := self._in_words(gone, classes, len(unreadable))):
            raise CorrDemoError(
                f"{words} Nothing was changed. Check the source, choose another --out, or pass --allow-removal"
            )
        self._accepted.update(gone)

    def _in_words(self, gone: Sequence[HeldPhoto], classes: Sequence[str], unreadable: int) -> str:
        words = f"This build would remove {len(gone)} of the {len(self._held)} photos in {self._folder}"
        if sources := [each.source for each in gone if each.source]:
            words += f" ({some_names(sources)})"
        if classes:
            words += f", and with them the class{'es' if classes[1:] else ''} {some_names(classes)}"
        if unreadable:
            words += f". {unreadable} of them would have to be embedded again, and cannot be read"
        return f"{words}."
