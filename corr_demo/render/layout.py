"""What a view shows, in the paper's layout, for any renderer to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from corr_demo.explanation import Explanation
from corr_demo.framing import Box
from corr_demo.methods import View
from corr_demo.render.text import readable

COLOURS = ("#ff5a1f", "#f0e442", "#56b4e9", "#00c896", "#e879c0", "#ffffff", "#e69f00", "#8c7bff")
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
class Column:
    source: str
    score: str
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
        return f"{readable(self.result.label)}, {self.result.confidence:.0%}"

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
        pairs = neighbor.pairs if view.has_boxes else ()
        notes = [f"Pair {number}: similarity {pair.similarity:.2f}" for number, pair in enumerate(pairs, 1)]
        on_query = Picture(query_jpeg, result.size, result.frame, _marks([pair.query_box for pair in pairs], notes))
        on_neighbor = Picture(
            neighbor.jpeg, neighbor.size, neighbor.frame, _marks([pair.neighbor_box for pair in pairs], notes)
        )
        columns.append(
            Column(neighbor.source, f"{neighbor.score:#.3g}", on_neighbor, on_query if view.has_boxes else None)
        )
    return Layout(view, result, Picture(query_jpeg, result.size, (0, 0, *result.size)), tuple(columns))


def _marks(boxes: Sequence[Box], notes: Sequence[str]) -> tuple[Mark, ...]:
    """So that no colour hides another, an outline stays inside its patch, and pairs that share a patch nest."""
    marks = []
    for number, (box, note) in enumerate(zip(boxes, notes, strict=True)):
        left, top, right, bottom = box
        inset = (0.5 + boxes[:number].count(box)) * min(_LINE, 0.5 / boxes.count(box))
        dx, dy = inset * (right - left), inset * (bottom - top)
        marks.append(Mark((left + dx, top + dy, right - dx, bottom - dy), COLOURS[number % len(COLOURS)], note))
    return tuple(marks)
