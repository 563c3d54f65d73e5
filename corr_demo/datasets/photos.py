"""The types that describe labelled photos from any source, and functions to sample, hash and decode them."""

import random
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

from tqdm import tqdm

from corr_demo.common.digests import digest, file_digest
from corr_demo.common.numbering import grouped, in_turn
from corr_demo.common.threads import in_parallel
from corr_demo.datasets.archives import Member
from corr_demo.datasets.splits import Split
from corr_demo.errors import CorrDemoError
from corr_demo.images.framing import Point
from corr_demo.images.photos import PackedFile, Photo, photo_or_problem

Folder = Path | Member

FROM_FOLDERS, FROM_NAMES = "folders", "names"


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path | PackedFile | Photo = field(hash=False)  # or its pixels, if it was given in memory
    source: str  # its id, which is its path under the folder of classes
    label: str  # empty where `list_any_photos` found none
    group: str = ""  # photos that share one are held out together
    focus: tuple[Point, ...] = ()  # only a photo that was added to a gallery has one

    def sha256(self) -> str:
        if isinstance(self.path, Photo):
            return digest(repr([self.path.size, self.path.image.size]).encode() + self.path.image.tobytes())
        return file_digest(self.path) if isinstance(self.path, Path) else digest(self.path.read_bytes())


@dataclass(frozen=True)
class ListingOptions:
    """Which split to list from a source, and where its labels come from."""

    split: Split
    labels_from: str | None = None  # FROM_FOLDERS, FROM_NAMES or a table's column, if the user chose one
    classes: Collection[str] = ()  # class names that are already known, such as a gallery's

    @property
    def column(self) -> str | None:
        return None if self.labels_from in (FROM_FOLDERS, FROM_NAMES) else self.labels_from


@dataclass(frozen=True)
class Listing:
    """The photos that a source holds, with their labels as they were written."""

    photos: list[LabelledPhoto]
    how: str  # how the source was read, in words for the user
    notes: tuple[str, ...] = ()
    is_split: bool = False  # whether the photos are just one split of the source
    folders: tuple[Folder, ...] = ()  # where to look for a credits file, innermost first


def spread_sample(photos: Sequence[LabelledPhoto], limit: int | None) -> list[LabelledPhoto]:
    """Return a repeatable sample of at most `limit` photos, taking one from each class in turn."""
    if limit is not None and limit < 1:
        raise CorrDemoError(f"The limit must be at least 1, not {limit}")
    by_class = grouped(random.Random(0).sample(photos, len(photos)), lambda photo: photo.label)
    return list(in_turn(by_class.values()))[:limit]


def content_hashes(photos: Sequence[LabelledPhoto]) -> Iterator[tuple[LabelledPhoto, str]]:
    """Yield each photo with the hash of its content, or with its source if it cannot be read."""
    for photo in tqdm(photos, "Scanning", unit="photo", delay=1):
        try:
            yield photo, photo.sha256()
        except OSError:
            yield photo, photo.source  # the problem is reported later, when the photo is decoded


def readable_photos(
    photos: Sequence[LabelledPhoto], task: str, at_once: int = 1
) -> Iterator[tuple[LabelledPhoto, Photo]]:
    """Decode the photos, with progress on standard error. One that cannot be read is named there and skipped."""
    for batch in batched(tqdm(photos, task, unit="photo") if photos else (), at_once):
        for labelled, photo in zip(batch, in_parallel(photo_or_problem, [each.path for each in batch]), strict=True):
            if isinstance(photo, Photo):
                yield labelled, replace(photo, focus=labelled.focus)
            else:
                tqdm.write(f"Skipped. {photo}", file=sys.stderr)


def readable_batches(
    photos: Sequence[LabelledPhoto], task: str, at_once: int
) -> Iterator[Sequence[tuple[LabelledPhoto, Photo]]]:
    return batched(readable_photos(photos, task, at_once), at_once)
