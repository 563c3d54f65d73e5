"""What a view shows, in the paper's layout, for any renderer to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from corr_demo.explanation import Explanation, Neighbor
from corr_demo.framing import Box
from corr_demo.methods import View
from corr_demo.recipes import PAPER
from corr_demo.render.text import headline, readable, score_parts

COLOURS = ("#ff5a1f", "#f0e442", "#56b4e9", "#00c896", "#e879c0", "#ffffff", "#e69f00", "#8c7bff")
_UNBOXED = "#9ca3af"
_LINE = 0.1  # about the width of a box's outline, as a share of its side


@dataclass(frozen=True)
class Mark:
    box: Box
    colour: str
    note: str


@dataclass(frozen=True)
class Picture:
    """The `window` of a photo of `size`, with marks over it. All in the original's pixels."""

    jpeg: bytes
    size: tuple[int, int]
    window: Box
    marks: tuple[Mark, ...] = ()


@dataclass(frozen=True)
class Term:
    """One of the values that add up to a score."""

    value: float
    colour: str
    note: str


@dataclass(frozen=True)
class Column:
    source: str
    score: str
    parts: dict[str, float]  # of the score, with the boxes taken together
    terms: tuple[Term, ...]  # the same, box by box; only in the Corr views
    neighbor: Picture
    query: Picture | None  # in the Corr views: every neighbour matches its own patches of the query


@dataclass(frozen=True)
class Layout:
    view: View
    result: Explanation
    query: Picture  # whole
    columns: tuple[Column, ...]

    @property
    def headline(self) -> str:
        return headline(self.result, readable(self.result.label))

    @property
    def is_cropped(self) -> bool:
        """Whether all that lies outside the query's frame went unseen."""
        return self.result.recipe == PAPER.name

    @property
    def ranking(self) -> str:
        return {
            "knn": "Ranked by how alike the photos are overall.",
            "emd": "Re-ranked by patch matches from optimal transport (EMD).",
            "chm": f"Re-ranked by patch matches from Convolutional Hough Matching (matcher: {self.result.matcher}).",
        }[self.result.method]


def lay_out(result: Explanation, query_jpeg: bytes, view: View) -> Layout:
    columns = []
    for neighbor in result.neighbors:
        pairs, terms = (neighbor.pairs, _terms(neighbor)) if view.has_boxes else ((), ())
        query_marks = _marks([pair.query_box for pair in pairs], terms)
        on_query = Picture(query_jpeg, result.size, _square(result.frame, result.size), query_marks)
        marks = _marks([pair.neighbor_box for pair in pairs], terms)
        on_neighbor = Picture(neighbor.jpeg, neighbor.size, _square(neighbor.frame, neighbor.size), marks)
        score, parts = f"{neighbor.score:#.3g}", score_parts(neighbor)
        columns.append(Column(neighbor.source, score, parts, terms, on_neighbor, on_query if view.has_boxes else None))
    return Layout(view, result, Picture(query_jpeg, result.size, (0, 0, *result.size)), tuple(columns))


def _terms(neighbor: Neighbor) -> tuple[Term, ...]:
    pairs = (
        Term(pair.term, colour, f"Pair {number}: similarity {pair.similarity:.2f}, adds {pair.term:.3f}")
        for number, (pair, colour) in enumerate(zip(neighbor.pairs, cycle(COLOURS)), 1)
    )
    others = (
        Term(value, _UNBOXED, f"{name.capitalize()}: adds {value:.3f}")
        for name, value in score_parts(neighbor).items()
        if name != "boxes"
    )
    return (*pairs, *others)


def _square(frame: Box, size: tuple[int, int]) -> Box:
    """The least square around a frame, so that panels line up. It leaves the photo only where that is too narrow."""
    start, end = np.reshape(frame, (2, 2))
    side = max(end - start)
    room = np.subtract(size, side)
    left, top = np.where(room < 0, room / 2, ((start + end - side) / 2).clip(0, room)).tolist()
    return left, top, left + float(side), top + float(side)


def _marks(boxes: Sequence[Box], terms: Sequence[Term]) -> tuple[Mark, ...]:
    """So that no colour hides another, an outline stays inside its patch, and pairs that share a patch nest."""
    marks = []
    for number, (box, term) in enumerate(zip(boxes, terms, strict=False)):
        left, top, right, bottom = box
        inset = (0.5 + boxes[:number].count(box)) * min(_LINE, 0.5 / boxes.count(box))
        dx, dy = inset * (right - left), inset * (bottom - top)
        marks.append(Mark((left + dx, top + dy, right - dx, bottom - dy), term.colour, term.note))
    return tuple(marks)
