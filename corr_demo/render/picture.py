"""Places numbered boxes and a heat map over a photo. All coordinates are in pixels of the original."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image, ImageOps

from corr_demo.classify.recipe import Recipe
from corr_demo.images.framing import Box, Frame, Point
from corr_demo.results import Array

# Okabe and Ito's palette, plus white. The first five can be told apart with any kind of colour blindness.
COLOURS = ("#d55e00", "#f0e442", "#56b4e9", "#ffffff", "#009e73", "#cc79a7", "#e69f00", "#0072b2")
HEAT_COLOURS = ("#1b0c41", "#d44842", "#fcffa4")  # from least to most important
HEAT_OPACITY = 0.6
PINK = "#ff2d95"  # for unfamiliar regions; no box has this colour
_FAINTEST_PINK, _STRONGEST_PINK = 0.2, 0.35
_DARK_COLOURS = {"#0072b2"}
_SURROUNDINGS = 1.7  # a close-up's side, in boxes
_AROUND_A_POINT = 0.2  # the same for a point, as a share of the photo
_LINE = 0.1  # about the width of a box's outline, as a share of its side


@dataclass(frozen=True)
class Mark:
    name: str  # a pair's number, or a point's letter
    box: Box  # for a point, both corners are the same
    tag: Point  # the centre of the disc that shows its name
    colour: str

    @property
    def ink(self) -> str:
        return "white" if self.colour in _DARK_COLOURS else "black"

    @property
    def is_point(self) -> bool:
        return self.box[:2] == self.box[2:]


@dataclass(frozen=True)
class Heat:
    png: bytes  # has one pixel for each cell
    box: Box


@dataclass(frozen=True)
class Picture:
    """The part of a photo that lies in `window`, and what is drawn over it. `size` is that of the whole photo."""

    jpeg: bytes
    size: tuple[int, int]
    window: Box
    marks: tuple[Mark, ...] = ()
    tag_radius: float = 0.0
    heat: Heat | None = None
    tint: Heat | None = None  # over the regions that are unlike anything in the gallery
    regions: tuple[Box, ...] = ()  # and a box around each

    @property
    def shape(self) -> float:
        """The window's width over its height."""
        return shape_of(self.window)


def shape_of(box: Box) -> float:
    return (box[2] - box[0]) / (box[3] - box[1])


def marked(
    photo: tuple[bytes, tuple[int, int]],
    window: Box,
    named: Sequence[tuple[str, Box]],
    heat: Heat | None,
    tag: float,
) -> Picture:
    """Return a picture with a labelled mark for each (name, box) in `named`.

    `tag` is the radius of a label's disc, as a share of the window's longer side. Outlines stay inside their patches,
    and nest where pairs share a patch, so that no colour hides another.
    """
    radius, boxes = tag * max(window[2] - window[0], window[3] - window[1]), [box for _, box in named]
    marks: list[Mark] = []
    shade = -1
    for at, (name, box) in enumerate(named):
        shade = int(name) - 1 if name.isdecimal() else shade + 1  # a number keeps its colour where others are skipped
        colour = COLOURS[shade % len(COLOURS)]
        left, top, right, bottom = box
        inset = (0.5 + boxes[:at].count(box)) * min(_LINE, 0.5 / boxes.count(box))
        dx, dy = inset * (right - left), inset * (bottom - top)
        place = _place_tag(box, radius, window, boxes, [mark.tag for mark in marks])
        marks.append(Mark(name, (left + dx, top + dy, right - dx, bottom - dy), place, colour))
    return Picture(*photo, window, tuple(marks), radius, heat)


def close_up(photo: tuple[bytes, tuple[int, int]], box: Box, colour: str) -> Picture:
    """Return a picture of one unnamed box or point, with enough around it to tell what it shows."""
    corners = np.reshape(box, (2, 2))
    side = _SURROUNDINGS * max(corners[1] - corners[0]) or _AROUND_A_POINT * max(photo[1])
    window = square_around(Frame.around(photo[1], corners.mean(0) + np.array([[-side / 2], [side / 2]])), side)
    return Picture(*photo, window, (Mark("", box, box[:2], colour),), side / 20)


def heat_map(importance: Array | None, frame: Frame, recipe: Recipe) -> Heat | None:
    if importance is None:
        return None
    low, middle, high = HEAT_COLOURS
    grey = Image.fromarray((255 * importance / max(float(importance.max()), 1e-12)).round().astype(np.uint8))
    return _over_cells(ImageOps.colorize(grey, low, high, middle), frame, recipe)


def novelty_tint(novelty: Array | None, frame: Frame, recipe: Recipe) -> Heat | None:
    """Colour the cells whose novelty is over 1, the more strongly the higher it is."""
    if novelty is None or novelty.max() <= 1:
        return None
    opacity = np.interp(novelty, (1, 1.5), (_FAINTEST_PINK, _STRONGEST_PINK), left=0)
    tint = Image.new("RGB", novelty.shape, PINK)
    tint.putalpha(Image.fromarray((255 * opacity).astype(np.uint8)))
    return _over_cells(tint, frame, recipe)


def _over_cells(cells: Image.Image, frame: Frame, recipe: Recipe) -> Heat:
    cells.save(stream := io.BytesIO(), "PNG")
    return Heat(stream.getvalue(), frame.grown(cells.width / recipe.grid).box)  # centres each value on its cell


def square_around(frame: Frame, side: float = 0) -> Box:
    """Return a square around a frame, of at least that side. It stays inside the photo if it fits."""
    start, end = frame.corners
    side = max(side, *(end - start))
    room = np.subtract(frame.size, side)
    left, top = np.where(room < 0, room / 2, ((start + end - side) / 2).clip(0, room)).tolist()
    return left, top, left + float(side), top + float(side)


def _place_tag(box: Box, radius: float, window: Box, boxes: Sequence[Box], tags: Sequence[Point]) -> Point:
    """Return the place beside a box where its tag hides the least. Hiding another tag is worse than hiding a box."""
    left, top, right, bottom = box
    out = radius * (1.6 if left == right else 1.05)
    across, down = ((left + right) / 2, left - out, right + out), (top - out, bottom + out, (top + bottom) / 2)
    places = np.array([(x, y) for x, y in product(across, down) if (x, y) != (across[0], down[2])])
    # Prefer the middle of a side to a corner, where it is less clear which box a tag belongs to.
    away = np.linalg.norm(places - (across[0], down[2]), axis=1)
    places = places.clip(np.add(window[:2], radius), np.subtract(window[2:], radius))
    taken = np.array([*boxes, *([x - radius, y - radius, x + radius, y + radius] for x, y in tags)])
    sides = np.minimum(places[:, None] + radius, taken[:, 2:]) - np.maximum(places[:, None] - radius, taken[:, :2])
    hidden = sides.clip(min=0).prod(2) @ np.repeat([1, 4], [len(boxes), len(tags)])
    x, y = places[(hidden / radius**2 + 2 * away / radius).round(3).argmin()].tolist()
    return x, y
