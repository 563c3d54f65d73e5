"""Guard against losing photos in a rebuild, since a gallery may hold the only copy of them."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from safetensors.torch import load_file

from corr_demo.common.spelling import some_names
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.paths import PathIndex
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.checksums import UNREADABLE
from corr_demo.gallery.format import Manifest, file_path, read_index, shard_name
from corr_demo.gallery.shards import hashes_in
from corr_demo.images.photos import Photo, photo_or_problem

_FEW_PHOTOS = 5


class HeldPhoto(NamedTuple):
    """A photo that the gallery has now. In a damaged gallery, its source and label may be empty or its hash unknown."""

    source: str
    label: str
    content: str | None  # its hash


class Losses:
    """Tracks what a rebuild would remove. `confirm` is told of a large loss, and returns whether to go on."""

    def __init__(self, folder: Path, manifest: Manifest | None, confirm: Callable[[str], bool]) -> None:
        self.held, self._folder, self._confirm = _held_photos(folder, manifest), folder, confirm
        self._unreadable: set[HeldPhoto] = set()  # photos that the source seems to have but cannot read
        self._accepted: set[HeldPhoto | str] = set()
        self.kept_unread = self.removed = 0

    def keep_unreadable(
        self, hashes: Mapping[LabelledPhoto, str], embedded: Collection[str]
    ) -> dict[LabelledPhoto, str]:
        """Return `hashes`, with each unreadable photo replaced by the gallery's copy of the same name, if any."""
        listed, known = set(hashes.values()), {each.content for each in self.held}
        absent = {each.source: each for each in self.held if each.content not in listed}
        index, kept = PathIndex(absent), {}
        for photo, content in hashes.items():
            namesakes = [] if content in known else index.ending_in(PureWindowsPath(photo.source).name)
            if namesakes and not isinstance(problem := photo_or_problem(photo.path), Photo):
                found = [absent[source] for source in index.find(photo.source)]
                self._unreadable.update(found or map(absent.__getitem__, namesakes))  # the folder may be renamed
                if len(found) == 1 and found[0].content and found[0].content in embedded:
                    print(f"Kept as it was. {problem}", file=sys.stderr)
                    photo, content = replace(photo, source=found[0].source), found[0].content
                    self.kept_unread += 1
            kept[photo] = content
        # A table names a missing photo by its cell, so restoring the photo's source can change the order.
        return kept if kept.keys() == hashes.keys() else dict(sorted(kept.items(), key=lambda each: each[0].source))

    def check(self, hashes: Mapping[LabelledPhoto, str]) -> None:
        """Ask to confirm the loss of a class, an unreadable photo or many photos, and raise if that is refused."""
        by_content, by_source = defaultdict(set), {photo.source: {photo.label} for photo in hashes}
        for photo, content in hashes.items():
            by_content[content].add(photo.label)
        new_labels = {
            each: by_content[each.content] if each.content else by_source.get(each.source, set())
            for each in self.held
            if each.content or each not in self._unreadable
        }
        gone = [each for each in self.held if not new_labels.get(each)]
        classes = _dropped_classes(self.held, new_labels, {photo.label for photo in hashes})
        unreadable = len(self._unreadable.intersection(gone))
        self.removed = len({each.content or each.source for each in gone})
        is_large_loss = classes or unreadable or len(gone) > min(_FEW_PHOTOS, len(self.held) // 3)
        if is_large_loss and not self._accepted.issuperset([*gone, *classes]):
            if not self._confirm(words := self._describe(gone, classes, unreadable)):
                raise CorrDemoError(
                    f"{words} Nothing was changed. Check the source, choose another --out, or pass --allow-removal"
                )
            self._accepted.update(gone, classes)

    def _describe(self, gone: Sequence[HeldPhoto], classes: Sequence[str], unreadable: int) -> str:
        parts = [f"the class{'es' if len(classes) > 1 else ''} {some_names(classes)}"] if classes else []
        if gone:
            sources = [each.source for each in gone if each.source]
            parts.append(
                f"{len(gone)} of the {len(self.held)} photos" + (f" ({some_names(sources)})" if sources else "")
            )
        why = f" The source seems to have {unreadable} of them, but they cannot be read." if unreadable else ""
        return f"This build would remove {' and '.join(parts)} from {self._folder}.{why}"


def _dropped_classes(
    held: Sequence[HeldPhoto], new_labels: Mapping[HeldPhoto, set[str]], classes: Collection[str]
) -> list[str]:
    """Return the classes that would disappear, leaving out those that were only renamed.

    A class counts as renamed if most of its photos stay, all under one label that no other class's photos get.
    """
    sizes = Counter(each.label for each in held if each.label)
    staying = Counter(each.label for each in held if new_labels.get(each))
    moves = {(each.label, label) for each, labels in new_labels.items() for label in labels}
    successors, origins = Counter(old for old, _ in moves), Counter(new for _, new in moves)
    renamed = {old for old, new in moves if successors[old] == origins[new] == 1 and 2 * staying[old] > sizes[old]}
    present = labels_among(sizes, classes)
    return [label for label in sizes if label not in present and label not in renamed]


def _held_photos(folder: Path, manifest: Manifest | None) -> list[HeldPhoto]:
    """List the photos in the gallery, as far as its files can still be read."""
    names = manifest.shards if manifest else [path.stem for path in folder.glob("photos/*.safetensors")]
    shards = [_shard_hashes(folder, name, manifest) for name in names]
    contents = [content for some in shards for content in some]
    with suppress(*UNREADABLE, TypeError):
        if manifest:
            index = read_index(folder, manifest.index)
            # Rows are numbered across all shards, so one shard of unknown length makes every row unknown.
            found = [contents[row] for row in index.rows] if all(shards) else [None] * len(index.rows)
            return list(map(HeldPhoto, index.sources, index.labels, found))
    return [HeldPhoto("", "", content) for content in dict.fromkeys(contents) if content]


def _shard_hashes(folder: Path, name: str, manifest: Manifest | None) -> Sequence[str | None]:
    """Return the hashes of a shard's photos: None for each if they are damaged, and no items if it cannot be read."""
    with suppress(*UNREADABLE):
        hashes = hashes_in(load_file(file_path(folder, "photos", name)))
        is_intact = not manifest or name == shard_name(manifest.fingerprint, hashes, patches=manifest.patches)
        return hashes if is_intact else [None] * len(hashes)
    return []
