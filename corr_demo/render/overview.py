"""Arranges a result as the page shows it: the query once and large, its neighbours, and close-ups of every box."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from corr_demo.images.framing import Box, Frame
from corr_demo.render import text
from corr_demo.render.layout import Column, Layout, PairLayout
from corr_demo.render.picture import Mark, Picture, close_up, heat_map, marked, shape_of, square_around
from corr_demo.results import Contrast, Explanation

_QUERY_TAG, _NEIGHBOR_TAG, _WIDE_NEIGHBOR_TAG = 0.02, 0.036, 0.05
_WIDE = 1.5  # width over height, from which two neighbours fill a line better than three
_AROUND_THE_SUBJECT, _LEAST_ZOOM = 1.15, 1.4
_LETTERED_PARTS = 3
_EVEN, _FULL_BAR = 0.02, 0.25  # margins: one that favours neither side, and the least that may fill a bar


class Link(NamedTuple):
    """A named box of the query, and its partner in one neighbour."""

    name: str
    query_box: Box
    box: Box
    similarity: float


@dataclass(frozen=True)
class Card:
    """A neighbour, with its boxes."""

    column: Column  # its score and rank
    picture: Picture
    has_voted: bool


@dataclass(frozen=True)
class CloseUp:
    picture: Picture
    similarity: float | None = None  # None for a point
    query: Picture | None = None  # its own part of the query, where the neighbours have different ones


@dataclass(frozen=True)
class Row:
    """A part of the query beside its partners. A neighbour in which it was not found has None."""

    mark: Mark  # its name and colour
    query: Picture | None
    answer: tuple[CloseUp | None, ...]
    rival: tuple[CloseUp | None, ...] = ()
    lean: float = 0.0  # from 1, for the answer, to −1, for the rival
    favours: str = ""


@dataclass(frozen=True)
class Overview:
    layout: Layout
    query: Picture
    layers: tuple[Picture, ...]  # the query with its boxes: once if the neighbours share them, or else once for each
    cards: tuple[Card, ...]
    rival_cards: tuple[Card, ...]
    rows: tuple[Row, ...]
    is_wide: bool  # whether the neighbours are
    can_zoom: bool  # whether the subject is so small that it is worth showing alone
    shows_scores: bool


def overview(layout: Layout, *, zoom: bool = True, scores: bool = True) -> Overview:
    """Arrange a layout for the page. With `zoom`, the query is cropped to its subject if that is small."""
    result, recipe, count = layout.result, layout.recipe, len(layout.columns)
    columns, frame = layout.columns + layout.rival_columns, Frame(result.size, result.frame)
    contrasts = _named_contrasts(result)
    links = [list(_links(column, contrasts)) if layout.view.has_boxes else [] for column in columns]
    subject = square_around(frame.grown(_AROUND_THE_SUBJECT))
    can_zoom = recipe.finds_subject and max(result.size) >= _LEAST_ZOOM * (subject[2] - subject[0])
    query = replace(layout.query, window=subject) if can_zoom and zoom else layout.query
    is_wide = bool(np.median([shape_of(column.match.frame) for column in layout.columns]) >= _WIDE)

    def layer(column: Column, own: Iterable[Link]) -> Picture:
        heat = heat_map(column.match.query_importance, frame, recipe) if layout.wants_heat else None
        named = [(link.name, link.query_box) for link in own]
        drawn = marked((query.jpeg, query.size), query.window, named, heat, _QUERY_TAG)
        return replace(drawn, tint=query.tint, regions=query.regions)

    parts = {link.name: link for own in links for link in own}
    is_shared = all(link.query_box == parts[link.name].query_box for own in links for link in own)
    in_order = sorted(parts.values(), key=lambda link: (not link.name.isdecimal(), len(link.name), link.name))
    layers = tuple(
        layer(column, in_order if is_shared else own) for column, own in zip(layout.columns, links, strict=False)
    )
    cards = tuple(_card(columns[at], own, result, is_wide=is_wide and at < count) for at, own in enumerate(links))
    marks = {mark.name: mark for each in layers for mark in each.marks}
    rows = [_row(result, marks[part.name], cards, links, count, is_shared) for part in in_order]
    return Overview(
        layout,
        query,
        layers[:1] if len(set(layers)) == 1 else layers,
        cards[:count],
        cards[count:],
        tuple(_leaning(rows, contrasts, result)),
        is_wide,
        can_zoom,
        scores,
    )


def pair_rows(layout: PairLayout) -> tuple[Row, ...]:
    """Return a row for each box of two photos, and then for each point."""
    boxes = [(pair.query_box, pair.neighbor_box, pair.similarity) for pair in layout.result.match.pairs]
    points = [((*first, *first), (*second, *second), None) for first, second in layout.landings]
    first, second = ((each.jpeg, each.size) for each in layout.pictures)
    return tuple(
        Row(mark, close_up(first, ours, mark.colour), (CloseUp(close_up(second, theirs, mark.colour), similarity),))
        for mark, (ours, theirs, similarity) in zip(layout.pictures[0].marks, [*boxes, *points], strict=True)
    )


def _card(column: Column, links: list[Link], result: Explanation, *, is_wide: bool) -> Card:
    match, window, tag = column.match, column.neighbor.window, _NEIGHBOR_TAG
    if is_wide:  # a tag is a share of the longer side, so this keeps them all one size in a low, wide place
        window, tag = match.frame, _WIDE_NEIGHBOR_TAG / float(np.clip(shape_of(match.frame), 1, 2))
    named = [(link.name, link.box) for link in links]
    picture = marked((match.jpeg, match.size), window, named, column.neighbor.heat, tag)
    return Card(column, picture, text.has_voted(match, result))


def _named_contrasts(result: Explanation) -> dict[str, Contrast]:
    """Number the answer's boxes. Outside them, letter the most telling part and those that favour the rival."""
    if not (rival := result.rival) or not rival.boxes:
        return {}
    telling = [*rival.contrasts[:1], *(each for each in rival.contrasts[1:] if each.margin < 0)]
    others = [each for each in telling if not any(_overlap(each, boxed) for boxed in rival.boxes)]
    names = [*map(str, result.answer_boxes), *ascii_uppercase[:_LETTERED_PARTS]]
    return dict(zip(names, [*rival.boxes, *others], strict=False))


def _overlap(part: Contrast, other: Contrast) -> bool:
    """Tell whether two parts overlap by more than a corner."""
    (start, end), (other_start, other_end) = np.reshape([part.query_box, other.query_box], (2, 2, 2))
    shared = (np.minimum(end, other_end) - np.maximum(start, other_start)).clip(min=0)
    return bool(shared.prod() > (end - start).prod() / 3)


def _links(column: Column, contrasts: dict[str, Contrast]) -> Iterator[Link]:
    """With a rival, every photo is shown with the same parts, so that the two classes can be compared."""
    if not contrasts:
        yield from (
            Link(str(each.number), each.query_box, each.neighbor_box, each.similarity) for each in column.match.pairs
        )
    for name, contrast in contrasts.items():
        partners = (each for each in contrast.partners if each.source == column.match.source)
        yield from (Link(name, contrast.query_box, each.box, each.similarity) for each in partners)


def _row(
    result: Explanation, mark: Mark, cards: Sequence[Card], links: list[list[Link]], count: int, is_shared: bool
) -> Row:
    found = [next((link for link in own if link.name == mark.name), None) for own in links]

    def of_the_query(link: Link) -> Picture:
        return close_up((result.jpeg, result.size), link.query_box, mark.colour)

    def partner(card: Card, link: Link | None) -> CloseUp | None:
        if link is None:
            return None
        picture = close_up((card.picture.jpeg, card.picture.size), link.box, mark.colour)
        return CloseUp(picture, link.similarity, None if is_shared else of_the_query(link))

    partners = tuple(map(partner, cards, found))
    return Row(mark, of_the_query(next(filter(None, found))) if is_shared else None, partners[:count], partners[count:])


def _leaning(rows: list[Row], contrasts: dict[str, Contrast], result: Explanation) -> Iterator[Row]:
    """Say which side each row favours. All the bars have one scale."""
    full = max([_FULL_BAR, *(abs(each.margin) for each in contrasts.values())])
    for row in rows:
        if result.rival and (contrast := contrasts.get(row.mark.name)):
            label = text.readable(result.label if contrast.margin > 0 else result.rival.label)
            favours = f"favours {label}" if abs(contrast.margin) >= _EVEN else "about even"
            yield replace(row, lean=contrast.margin / full, favours=favours)
        else:
            yield row
