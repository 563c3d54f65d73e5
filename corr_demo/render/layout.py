"""A result with all that is to be shown of it, and its columns in the paper's layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from string import ascii_uppercase
from typing import Any

from corr_demo.classify.recipe import Recipe
from corr_demo.images.framing import Frame, Point
from corr_demo.recipes import RECIPES
from corr_demo.render import text
from corr_demo.render.picture import Picture, heat_map, marked, novelty_tint, square_around
from corr_demo.render.views import View
from corr_demo.results import Comparison, Explanation, Match, Neighbor, Pair, Result

Landing = tuple[Point, Point]
"""A point of the first photo, and its counterpart in the second."""

Credits = Mapping[str, Sequence[str]]
"""The author, licence and the like of some photos, by their sources."""

_UNBOXED = "#9ca3af"
_CLOSE_UP_TAG, _WHOLE_PHOTO_TAG = 0.036, 0.018


@dataclass(frozen=True)
class Term:
    """One of the values that add up to a score."""

    value: float
    colour: str
    note: str


@dataclass(frozen=True)
class Column:
    match: Neighbor
    score: str
    rank: str
    parts: dict[str, float]  # the parts of the score, with all the boxes as one part
    terms: tuple[Term, ...]  # the same with one term for each box; only the Corr views have them
    neighbor: Picture
    query: Picture | None  # the query with this neighbour's boxes or heat map; None if there are neither


@dataclass(frozen=True)
class Layout:
    view: View
    result: Explanation
    query: Picture  # the whole photo
    columns: tuple[Column, ...]
    rival_columns: tuple[Column, ...]
    focus_change: str  # says how the focus changed the answer; empty without a focus
    wants_heat: bool
    credits: Credits  # of the photos that are shown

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
    credits: Credits

    @property
    def sentence(self) -> str:
        return text.how_compared(self.result)

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"points": [[list(first), list(second)] for first, second in self.landings]}


def lay_out(
    result: Explanation,
    view: View,
    *,
    heat: bool = False,
    automatic: Explanation | None = None,
    credits: Credits | None = None,
) -> Layout:
    """Arrange an explanation for a view. If it has a focus, `automatic` is the answer without that focus."""
    winners, rivals = (
        tuple(_column(result, neighbor, view, heat) for neighbor in neighbors)
        for neighbors in (result.shown, result.rival.neighbors if result.rival else ())
    )
    tint = novelty_tint(result.novelty, Frame(result.size, result.frame), _recipe_of(result))
    whole = Picture(
        result.jpeg, result.size, Frame.whole(result.size).box, tint=tint, regions=result.unfamiliar_regions
    )
    change = text.focus_change(result, automatic) if automatic else ""
    sources = (column.match.source for column in winners + rivals)
    return Layout(view, result, whole, winners, rivals, change, heat, credits_of(sources, credits or {}))


def lay_out_pair(result: Comparison, landings: Sequence[Landing] = (), *, heat: bool = False) -> PairLayout:
    pictures = _pictures(result, result.match, boxes=True, heat=heat, whole=True, landings=landings)
    return PairLayout(result, pictures, tuple(landings), {})


def credits_of(sources: Iterable[str], credits: Credits) -> Credits:
    return {source: credits[source] for source in sources if source in credits}


def _recipe_of(result: Result) -> Recipe:
    return RECIPES[result.recipe].with_encoding(result.encoding)


def _column(result: Explanation, neighbor: Neighbor, view: View, heat: bool) -> Column:
    on_query, on_neighbor = _pictures(result, neighbor, boxes=view.has_boxes, heat=heat, whole=False)
    parts = text.score_parts(neighbor)
    terms = [
        Term(pair.term, mark.colour, _note(pair)) for pair, mark in zip(neighbor.pairs, on_query.marks, strict=False)
    ]
    terms += (Term(value, _UNBOXED, f"{name}: adds {value:.3f}") for name, value in parts.items() if name != "boxes")
    return Column(
        neighbor,
        text.score_of(neighbor),
        text.standing(neighbor, result),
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
    shown = [(str(pair.number), (pair.query_box, pair.neighbor_box)) for pair in pairs]
    for letter, (first, second) in zip(cycle(ascii_uppercase), landings):
        shown.append((letter, ((*first, *first), (*second, *second))))

    def picture(side: int, photo: Result | Match) -> Picture:
        frame, importance = Frame(photo.size, photo.frame), (match.query_importance, match.importance)[side]
        return marked(
            (photo.jpeg, photo.size),
            Frame.whole(photo.size).box if whole else square_around(frame),
            [(name, both[side]) for name, both in shown],
            heat_map(importance, frame, _recipe_of(result)) if heat else None,
            _WHOLE_PHOTO_TAG if whole else _CLOSE_UP_TAG,
        )

    return picture(0, result), picture(1, match)
