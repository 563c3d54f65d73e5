"""The one place that maps between a photo's pixels and what a network sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from corr_demo.images import Photo

Box = tuple[float, float, float, float]
"""(left, top, right, bottom) in pixels of the upright original photo."""


@dataclass(frozen=True)
class Frame:
    """The `box` that networks see, stretched to a square, of a photo of `size` (width, height).

    Unit coordinates run from -1 to 1 across the box, as (x, y). Cells are numbered row by row.
    """

    size: tuple[int, int]
    box: Box

    @classmethod
    def whole(cls, size: tuple[int, int]) -> "Frame":
        return cls(size, (0, 0, *size))

    @classmethod
    def centre_crop(cls, size: tuple[int, int], short_side: int, crop: int) -> "Frame":
        """What torchvision's Resize(short_side) and CenterCrop(crop) keep, rounding included."""
        spans = []
        for length in size:
            resized = int(short_side * length / min(size))
            start = round((resized - crop) / 2)
            spans.append((start * length / resized, (start + crop) * length / resized))
        (left, right), (top, bottom) = spans
        return cls(size, (left, top, right, bottom))

    def grown(self, factor: float) -> "Frame":
        """Around the same centre, as far as the photo goes."""
        left, top, right, bottom = self.to_photo([[-factor] * 2, [factor] * 2]).clip(0, self.size).ravel().tolist()
        return Frame(self.size, (left, top, right, bottom))

    @property
    def share(self) -> float:
        """Of the photo's area."""
        return float(np.prod(np.subtract(self.box[2:], self.box[:2]) / self.size))

    def pixels(self, photo: Photo, side: int) -> NDArray[np.uint8]:
        """The framed part of the photo, as (side, side, 3)."""
        return np.array(photo.image.resize((side, side), Image.Resampling.BILINEAR, self.box_in(photo)))

    def sharp_pixels(self, photo: Photo, shape: tuple[int, int]) -> NDArray[np.uint8]:
        """The same at any (width, height), by a filter that keeps more detail when it enlarges."""
        return np.array(photo.image.resize(shape, Image.Resampling.BICUBIC, self.box_in(photo), reducing_gap=3))

    def to_unit(self, points: ArrayLike) -> NDArray[np.float64]:
        start, end = np.reshape(self.box, (2, 2))
        return (np.asarray(points) - start) / (end - start) * 2 - 1

    def to_photo(self, points: ArrayLike) -> NDArray[np.float64]:
        start, end = np.reshape(self.box, (2, 2))
        return (np.asarray(points) + 1) / 2 * (end - start) + start

    def cell_box(self, cell: int, grid: int, span: int = 1) -> Box:
        """A cell is `span` patches a side, and one starts at every patch that leaves it room."""
        row, column = divmod(cell, grid - span + 1)
        left, top, right, bottom = self.box
        width, height = (right - left) / grid, (bottom - top) / grid
        return (
            left + column * width,
            top + row * height,
            min(left + (column + span) * width, right),
            min(top + (row + span) * height, bottom),
        )

    def box_in(self, photo: Photo) -> Box:
        """In the pixels of the decoded copy, which may be smaller than the original."""
        scaled = np.multiply(self.box, photo.image.size * 2) / (self.size * 2)
        left, top, right, bottom = scaled.tolist()
        return left, top, right, bottom
