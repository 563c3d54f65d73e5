"""Finds copies of a photo, within a gallery or between a gallery and a test set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from corr_demo.classify.groups import connected, copy_links, least_copy_cosine
from corr_demo.common.numbering import members_by
from corr_demo.datasets.photos import LabelledPhoto, readable_batches
from corr_demo.gallery.gallery import Gallery
from corr_demo.images.framing import Box

_MOST_COPIES = 50  # the most that are listed for one test photo


@dataclass(frozen=True)
class ShownPhoto:
    source: str
    label: str
    jpeg: bytes = field(repr=False)
    box: Box | None = None  # a part to point out, in shares of its width and height

    @classmethod
    def of(cls, gallery: Gallery, photo: int) -> "ShownPhoto":
        return cls(gallery.index.sources[photo], gallery.index.labels[photo], gallery.photos.jpeg(photo))


@dataclass(frozen=True)
class Duplicates:
    photos: tuple[ShownPhoto, ...]
    identical: bool  # whether the files are the same, byte for byte
    similarity: float  # the highest cosine between the first photo and any of the others

    @property
    def labels_differ(self) -> bool:
        return len({photo.label for photo in self.photos}) > 1


def copies_in(gallery: Gallery) -> Tensor:
    """Return the pairs of photos that are nearly the same, whatever their classes, with shape (pairs, 2)."""
    return copy_links(gallery.embeddings, torch.arange(len(gallery)), least_copy_cosine(gallery.embeddings))


def duplicates_within(gallery: Gallery, links: Tensor) -> list[Duplicates]:
    embeddings, found = gallery.embeddings, []
    for copies in (each for each in members_by(connected(links, len(gallery))) if len(each) > 1):
        members = copies.tolist()
        identical = len({gallery.photos.sha256(photo) for photo in members}) == 1
        similarity = float((embeddings[copies[1:]] @ embeddings[copies[0]]).max())
        found.append(Duplicates(tuple(ShownPhoto.of(gallery, photo) for photo in members), identical, similarity))
    return sorted(found, key=lambda each: -each.similarity)


def duplicates_against(
    gallery: Gallery, photos: Sequence[LabelledPhoto]
) -> Iterator[tuple[LabelledPhoto, Duplicates | None]]:
    """Yield each readable test photo together with its copies in the gallery, or None if it has none."""
    least = least_copy_cosine(gallery.embeddings)
    for batch in readable_batches(photos, "Comparing", gallery.encoder.runtime.batch_size):
        with torch.inference_mode():
            _, features = gallery.encoder.encode([photo for _, photo in batch], "target", describe=False)
            found = gallery.embeddings.nearest(features.embeddings, min(_MOST_COPIES, len(gallery)))
        for (labelled, photo), cosines, nearest in zip(batch, *found, strict=True):
            if not (copies := nearest[cosines >= least].tolist()):
                yield labelled, None
                continue
            own = ShownPhoto(labelled.source, labelled.label, photo.display_jpeg())
            identical = labelled.sha256() in map(gallery.photos.sha256, copies)
            shown = (own, *(ShownPhoto.of(gallery, copy) for copy in copies))
            yield labelled, Duplicates(shown, identical, float(cosines[0]))
