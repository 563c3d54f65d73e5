"""Photos that are on their way into a gallery."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from numpy.typing import ArrayLike

from corr_demo.datasets.names import as_shown
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.edits import focused_hash, photo_key
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.shards import Shard, encode_shards, hashes_in
from corr_demo.images.framing import Point, checked_points
from corr_demo.images.photos import Photo, PhotoLike, snapshot


class NewPhoto(NamedTuple):
    name: str  # of its file, if it has one
    label: str
    focus: Sequence[Point] = ()


class Additions(NamedTuple):
    """New photos, with shards that hold their features in the same order."""

    photos: Sequence[NewPhoto]
    shards: Sequence[Shard]
    fingerprint: str  # of the networks that computed those

    @property
    def hashes(self) -> list[str]:
        return list(chain.from_iterable(map(hashes_in, self.shards)))

    @property
    def labels(self) -> list[str]:
        return [each.label for each in self.photos]

    def check_copies(self, labels: Sequence[str]) -> None:
        """Raise if these labels put one photo in two classes."""
        first: dict[str, str] = {}
        for photo, content, label in zip(self.photos, self.hashes, labels, strict=True):
            if first.setdefault(photo_key(content), label) != label:
                raise CorrDemoError(f"{photo.name or 'One photo'} is given twice, with different labels; keep one")

    @classmethod
    def encode(cls, photos: Iterable[tuple[LabelledPhoto, Photo]], gallery: Gallery) -> "Additions":
        """Run a gallery's networks over the photos."""
        new = []

        def hashed() -> Iterator[tuple[str, Photo]]:
            for labelled, photo in photos:
                new.append(NewPhoto(PureWindowsPath(labelled.source).name, labelled.label, photo.focus))
                yield focused_hash(labelled.sha256(), photo.focus), photo

        shards = list(encode_shards(gallery.encoder, hashed(), patches=gallery.photos.has_patches))
        return cls(new, shards, gallery.fingerprint)


def as_labelled(photo: PhotoLike, label: str) -> LabelledPhoto:
    held = snapshot(photo)
    return LabelledPhoto(held, as_shown(held.name) if isinstance(held, Path) else "", label)


def with_focus(photo: Photo, focus: ArrayLike | None, gallery: Gallery) -> Photo:
    """Give a photo its focus, which the gallery's networks have to be able to see."""
    points = checked_points([] if focus is None else focus, photo.size)
    if not gallery.encoder.fixed_frame(photo.size).holds(points).all():
        raise CorrDemoError("The focus is outside the centre crop that this gallery's recipe sees")
    return replace(photo, focus=tuple(map(tuple, points.tolist())))
