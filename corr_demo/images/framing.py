"""The one place that maps between a photo's pixels and what a network sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corr_demo.errors import CorrDemoError

Box = tuple[float, float, float, float]
"""(left, top, right, bottom) in pixels of the upright original photo."""
Point = tuple[float, float]
Points = NDArray[np.float64]
"""An array of shape (P, 2), with one (x, y) point in each row."""

_ROUNDING = 1e-6  # pixels


def checked_points(points: ArrayLike, size: tuple[int, int]) -> Points:
    try:
        array = np.asarray(points, dtype=np.float64)
        array = array.reshape(len(array), 2)
    except (TypeError, ValueError) as error:
        raise CorrDemoError("Points must be a list of (x, y) pairs") from error
    for x, y in array:
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            raise CorrDemoError(f"The point ({x:g}, {y:g}) is outside the {size[0]}×{size[1]} photo")
    return array


@dataclass(frozen=True)
class Frame:
    """The part of a photo that networks see: a `box`, stretched to a square, in a photo of `size` (width, height).

    Unit coordinates run from -1 to 1 across the box, as (x, y). Cells are numbered row by row.
    """

    size: tuple[int, int]
    box: Box

    @classmethod
    def whole(cls, size: tuple[int, int]) -> "Frame":
        return cls(size, (0, 0, *size))

    @classmethod
    def around(cls, size: tuple[int, int], points: Points) -> "Frame":
        """Return the smallest frame that holds the points, cut off at the photo's edges."""
        left, top, right, bottom = np.clip([points.min(0), points.max(0)], 0, size).ravel().tolist()
        return cls(size, (left, top, right, bottom))

    @classmethod
    def centre_crop(cls, size: tuple[int, int], short_side: int, crop: int) -> "Frame":
        """Return the frame that torchvision's Resize(short_side) and CenterCrop(crop) keep, with their rounding."""
        spans = []
        for length in size:
            resized = int(short_side * length / min(size))
            start = round((resized - crop) / 2)
            spans.append((start * length / resized, (start + crop) * length / resized))
        (left, right), (top, bottom) = spans
        return cls(size, (left, top, right, bottom))

    def grown(self, factor: float) -> "Frame":
        """Return a frame `factor` times as large around the same centre, cut off at the photo's edges."""
        return Frame.around(self.size, self.to_photo([[-factor] * 2, [factor] * 2]))

    @property
    def corners(self) -> Points:
        return np.reshape(self.box, (2, 2))

    def holds(self, points: ArrayLike) -> NDArray[np.bool_]:
        start, end = self.corners
        return ((start - _ROUNDING <= points) & (points <= end + _ROUNDING)).all(-1)

    @property
    def share(self) -> float:
        """The share of the photo's area that the frame covers."""
        return float(np.prod(np.subtract(self.box[2:], self.box[:2]) / self.size))

    def to_unit(self, points: ArrayLike) -> Points:
        start, end = self.corners
        return (np.asarray(points) - start) / (end - start) * 2 - 1

    def to_photo(self, points: ArrayLike) -> Points:
        start, end = self.corners
        return (np.asarray(points) + 1) / 2 * (end - start) + start

    def cell_box(self, cell: int, grid: int, span: int = 1) -> Box:
        """Return a cell's box in the photo. A cell is `span` patches a side, in a frame of `grid` patches a side."""
        row, column = divmod(cell, grid - span + 1)
        left, top, right, bottom = self.box
        width, height = (right - left) / grid, (bottom - top) / grid
        return (
            left + column * width,
            top + row * height,
            min(left + (column + span) * width, right),
            min(top + (row + span) * height, bottom),
        )
