"""Photos that have been through the networks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.errors import CorrDemoError
from corr_demo.images.framing import Frame, Point, Points, checked_points
from corr_demo.images.photos import Photo
from corr_demo.models.cells import cells_around
from corr_demo.models.encoders import Features
from corr_demo.results import Array


@dataclass(frozen=True, eq=False)
class Query:
    """A photo as the networks saw it, from `Explainer.embed`. It is on the CPU, and can be pickled.

    Attributes:
        fingerprint: A hash of the networks. Any gallery that was built with them takes the query.
        frame: The photo's size, and the box in it that the networks saw.
        features: What the networks computed.
        jpeg: A copy of the photo, for showing and for a focus on something outside the frame.
    """

    fingerprint: str
    frame: Frame
    features: tuple[Array | None, ...] = field(repr=False)
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True)
class Batch:
    """Any number of encoded photos on the device, or a single one with a focus."""

    frames: list[Frame]
    features: Features
    jpegs: list[bytes]
    focus: Sequence[tuple[Point, int]] = ()  # each point with its cell

    @classmethod
    def of(cls, query: Query, device: torch.device) -> "Batch":
        tensors = (None if each is None else torch.tensor(each, device=device) for each in query.features)
        return cls([query.frame], Features._make(tensors), [query.jpeg])

    def to_query(self, fingerprint: str) -> Query:
        [frame], [jpeg] = self.frames, self.jpegs
        arrays = tuple(None if each is None else each.cpu().numpy() for each in self.features)
        return Query(fingerprint, frame, arrays, jpeg)

    def only(self, row: int) -> "Batch":
        return Batch([self.frames[row]], self.features.of(slice(row, row + 1)), [self.jpegs[row]])

    @property
    def focus_cells(self) -> Tensor | None:
        """The cells in focus, each once."""
        cells = sorted({cell for _, cell in self.focus})
        return torch.tensor(cells, device=self.features.embeddings.device) if cells else None

    def focused(self, focus: ArrayLike | None, method: str, classifier: Classifier) -> "Batch":
        """Turn a batch of one photo to the given (x, y) points, if there are any. That may move its frame."""
        recipe, [frame], [jpeg] = classifier.recipe, self.frames, self.jpegs
        points = checked_points([] if focus is None else focus, frame.size)
        if not len(points):
            return self
        if not recipe.can_focus(method):
            name = METHOD_NAMES[method]
            raise CorrDemoError(f"With the {recipe.name} recipe, {name} has no cells to focus on; use EMD or CHM")
        photo, describe = Photo.from_copy(jpeg, frame.size), recipe.needs_matcher([method])
        frame, features = classifier.gallery.encoder.reframe(points, photo, frame, self.features, describe)
        points = _within(frame, points, recipe.name)
        cells = cells_around(torch.tensor(frame.to_unit(points)), recipe.grid, recipe.span).tolist()
        return Batch([frame], features, [jpeg], list(zip(map(tuple, points.tolist()), cells, strict=True)))


def _within(frame: Frame, points: Points, recipe: str) -> Points:
    """Drop the points that a fixed crop leaves out, as it does some of the keypoints that CHM-Corr+ is given."""
    inside = frame.holds(points)
    crop = f"{tuple(map(round, frame.box))}, the centre crop that the {recipe} recipe sees"
    if not inside.any():
        raise CorrDemoError(f"The focus is outside {crop}")
    for x, y in points[~inside]:
        logging.getLogger(__name__).warning(f"Left out of the focus: ({x:g}, {y:g}) is outside {crop}")
    return points[inside]
