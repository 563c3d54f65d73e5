"""Arranges a result in the paper's layout, which both the page and the figures then draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from string import ascii_uppercase
from typing import Any

from corr_demo.classify.recipe import Recipe
from corr_demo.images.framing import Frame, Point
from corr_demo.recipes import RECIPES
from corr_demo.render import text
from corr_demo.render.picture import Picture, close_up, heat_map, marked, novelty_tint, square_around
from corr_demo.render.views import View
from corr_demo.results import Comparison, Explanation, Match, Neighbor, Pair, Result, Rival

Landing = tuple[Point, Point]
"""A point of the first photo, and its counterpart in the second."""

_UNBOXED = "#9ca3af"
_CLOSE_UP_TAG, _WHOLE_PHOTO_TAG = 0.043, 0.022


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
    rank: str
    parts: dict[str, float]  # the parts of the score, with all the boxes as one part
    terms: tuple[Term, ...]  # the same with one term for each box; only the Corr views have them
    neighbor: Picture
    query: Picture | None  # the query with this neighbour's boxes or heat map; None if there are neither


@dataclass(frozen=True)
class ContrastRow:
    """A part of the query, between the best matches that the answer and the rival have for it."""

    name: str  # a letter
    pictures: tuple[Picture, Picture, Picture]  # close-ups: the answer's, the query's and the rival's
    similarities: tuple[float, float]
    share: float
    words: str


@dataclass(frozen=True)
class Layout:
    view: View
    result: Explanation
    query: Picture  # the whole photo
    columns: tuple[Column, ...]
    rival_columns: tuple[Column, ...]
    contrasts: tuple[ContrastRow, ...]
    focus_change: str  # says how the focus changed the answer; empty without a focus
    wants_heat: bool

    @property
    def sentence(self) -> str:
        return text.what_happened(self.result, self.view.has_boxes)

    @property
    def how_much_is_drawn(self) -> str:
        return text.how_much_is_drawn(self.result.neighbors[0]) if self.view.has_boxes else ""

    @property
    def recipe(self) -> Recipe:
        return _recipe_of(self.result)

    def to_dict(self) -> dict[str, Any]:
        return self.result.as_reported().to_dict()


@dataclass(frozen=True)
class PairLayout:
    result: Comparison
    pictures: tuple[Picture, Picture]  # the whole photos
    landings: tuple[Landing, ...]

    @property
    def sentence(self) -> str:
        return text.how_compared(self.result)

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"points": [[list(first), list(second)] for first, second in self.landings]}


def lay_out(result: Explanation, view: View, *, heat: bool = False, automatic: Explanation | None = None) -> Layout:
    """Arrange an explanation for a view. If it has a focus, `automatic` is the answer without that focus."""
    winners, rivals = (
        tuple(_column(result, neighbor, view, heat) for neighbor in neighbors)
        for neighbors in (result.neighbors, result.rival.neighbors if result.rival else ())
    )
    tint = novelty_tint(result.novelty, Frame(result.size, result.frame), _recipe_of(result))
    whole = Picture(
        result.jpeg, result.size, Frame.whole(result.size).box, tint=tint, regions=result.unfamiliar_regions
    )
    contrasts = tuple(_contrast_rows(result, result.rival)) if result.rival and view.has_boxes else ()
    change = text.focus_change(result, automatic) if automatic else ""
    return Layout(view, result, whole, winners, rivals, contrasts, change, heat)


def lay_out_pair(result: Comparison, landings: Sequence[Landing] = (), *, heat: bool = False) -> PairLayout:
    pictures = _pictures(result, result.match, boxes=True, heat=heat, whole=True, landings=landings)
    return PairLayout(result, pictures, tuple(landings))


def _recipe_of(result: Result) -> Recipe:
    return RECIPES[result.recipe].with_encoding(result.encoding)


def _contrast_rows(result: Explanation, rival: Rival) -> Iterator[ContrastRow]:
    shown = {each.source: each for each in (*result.neighbors, *rival.neighbors)}
    for letter, each in zip(cycle(ascii_uppercase), rival.contrasts):
        words = text.what_a_box_favours(result, rival, each)
        first, second = ((shown[side.source], side.box) for side in (each.answer, each.rival))
        answer, query, other = (
            close_up((photo.jpeg, photo.size), box, f"Part {letter} {words}")
            for photo, box in (first, (result, each.query_box), second)
        )
        similarities = each.answer.similarity, each.rival.similarity
        yield ContrastRow(letter, (answer, query, other), similarities, each.share, words)


def _column(result: Explanation, neighbor: Neighbor, view: View, heat: bool) -> Column:
    on_query, on_neighbor = _pictures(result, neighbor, boxes=view.has_boxes, heat=heat, whole=False)
    parts = text.score_parts(neighbor)
    terms = [
        Term(pair.term, mark.colour, mark.note) for pair, mark in zip(neighbor.pairs, on_query.marks, strict=False)
    ]
    terms += (Term(value, _UNBOXED, f"{name}: adds {value:.3f}") for name, value in parts.items() if name != "boxes")
    return Column(
        neighbor.source,
        text.score_of(neighbor),
        text.rank_change(neighbor, result.method),
        parts,
        tuple(terms) if view.has_boxes else (),
        on_neighbor,
        on_query if view.has_boxes or on_query.heat else None,
    )


def _note(pair: Pair) -> str:
    return f"Pair {pair.number}: similarity {pair.similarity:.2f}, adds {pair.term:.3f} to the score"


def _pictures(
    result: Result, match: Match, *, boxes: bool, heat: bool, whole: bool, landings: Sequence[Landing] = ()
) -> tuple[Picture, Picture]:
    """Return pictures of the query and its match, in which paired boxes have the same numbers."""
    pairs = match.pairs if boxes else ()
    shown = [(str(pair.number), (pair.query_box, pair.neighbor_box), _note(pair)) for pair in pairs]
    for letter, (first, second) in zip(cycle(ascii_uppercase), landings):
        shown.append((letter, ((*first, *first), (*second, *second)), f"Point {letter}, and where it lands"))

    def picture(side: int, photo: Result | Match) -> Picture:
        frame, importance = Frame(photo.size, photo.frame), (match.query_importance, match.importance)[side]
        return marked(
            (photo.jpeg, photo.size),
            Frame.whole(photo.size).box if whole else square_around(frame),
            [(name, both[side], note) for name, both, note in shown],
            heat_map(importance, frame, _recipe_of(result)) if heat else None,
            _WHOLE_PHOTO_TAG if whole else _CLOSE_UP_TAG,
        )

    return picture(0, result), picture(1, match)
