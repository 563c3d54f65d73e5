"""Draws a result as a figure, in the page's layout or the paper's."""

import io
from itertools import accumulate, batched
from pathlib import Path, PurePosixPath
from typing import Any

from matplotlib import rcParams, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corr_demo.common.outputs import write_output
from corr_demo.errors import CorrDemoError
from corr_demo.render import text
from corr_demo.render.layout import Column, Layout, PairLayout
from corr_demo.render.overview import Card, CloseUp, Overview, Row, pair_rows
from corr_demo.render.picture import Picture
from corr_demo.render.sheet import GAP, GREY, INNER_WIDTH, MARGIN, Sheet, outline

Drawing = Overview | Layout | PairLayout
"""An answer in the page's layout or in the paper's, or two photos."""

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_PANEL, _QUERY, _CLOSE_UP = 2.2, 5.4, 1.7
_NAME, _BAR = 0.4, 1.5  # the widths of a row's name, and of the bar between the answer and a rival
_ANSWER_COLOUR, _RIVAL_COLOUR, _TRACK_COLOUR = "#2563eb", "#b45309", "#e5e7eb"
_STYLE = {
    "text.parse_math": False,  # a name with dollar signs must not be read as a formula
    "text.hinting": "none",  # so that a line keeps its measured width at any resolution
    "svg.fonttype": "none",  # so that words can be searched for and edited
    "image.composite_image": False,  # merging a photo with its heat map would fade the map
}


def save_figure(drawing: Drawing, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise CorrDemoError(f"Cannot write {path}: a figure's name must end in one of {', '.join(_FORMATS)}")
    write_output(path, "figure", figure_bytes(drawing, path.suffix[1:].lower()))


def figure_bytes(drawing: Drawing, kind: str, dpi: int = 200) -> bytes:
    stream = io.BytesIO()
    options: dict[str, Any] = {} if kind in ("svg", "pdf") else {"pil_kwargs": {"compress_level": 3, "quality": 92}}
    with style.context(["default", _STYLE]):
        figure = draw_figure(drawing)
        # Journals ask for Type 42 fonts, but matplotlib cannot embed every fallback font in that format.
        rcParams["pdf.fonttype"] = 42 if all(len(line.get_fontfamily()) == 1 for line in figure.texts) else 3
        figure.savefig(stream, format=kind, dpi=dpi, **options)
    return stream.getvalue()


def draw_figure(drawing: Drawing) -> Figure:
    sheet, layout = Sheet(), drawing.layout if isinstance(drawing, Overview) else drawing
    top = sheet.write(layout.sentence, MARGIN, MARGIN, 15)
    top = sheet.write(" ".join(filter(None, _notes(layout))), MARGIN, top, 10, GREY) + GAP
    match drawing:
        case Overview():
            top = _draw_overview(sheet, drawing, top)
        case Layout():
            top = _draw_as_the_paper_does(sheet, drawing, top)
        case PairLayout():
            top = _draw_pair(sheet, drawing, top)
    if layout.credits:
        top = sheet.write("Photo credits", MARGIN, top + 2 * GAP, 8)
    for source, cells in layout.credits.items():
        top = sheet.write(f"{source}: {' · '.join(cells)}", MARGIN, top, 7, GREY)
    return sheet.finish(top)


def _notes(layout: Layout | PairLayout) -> list[str]:
    picture = layout.pictures[0] if isinstance(layout, PairLayout) else layout.columns[0].neighbor
    notes = [text.how_ranked(layout.result), "Warmer, brighter patches count for more." if picture.heat else ""]
    if isinstance(layout, PairLayout):
        return [*notes, text.POINTS_KEY if layout.landings else ""]
    marked = text.marked_regions(layout.result)
    return [f"{layout.view.name}.", *notes, layout.focus_change, layout.how_much_is_drawn, marked]


def _draw_overview(sheet: Sheet, overview: Overview, top: float) -> float:
    layout, left = overview.layout, MARGIN + _QUERY + 2 * GAP
    note = " It has the first neighbour’s boxes." if overview.layers[1:] and overview.rows else ""
    below_query = _draw_query(sheet, layout, overview.layers[0], top, _QUERY, note)
    below_query = sheet.write(text.how_voted(layout.result), MARGIN, below_query, 10, width=_QUERY)
    below_cards = _draw_cards(sheet, overview, overview.cards, left, top, 2 if overview.is_wide else 3)
    top = max(below_query, below_cards)
    if layout.result.rival:
        top = _draw_cards(sheet, overview, overview.rival_cards, MARGIN, _write_why_not(sheet, layout, top), 5)
    return _draw_table(sheet, overview, top) if overview.rows else top


def _draw_query(sheet: Sheet, layout: Layout, picture: Picture, top: float, side: float, note: str = "") -> float:
    result, axes = layout.result, sheet.show(picture, MARGIN, top, side, side)
    outline(axes, result.frame, "white", linewidth=0.9, linestyle="--")
    for cell in result.focus_cells:
        outline(axes, cell, "white")
    words = f"Query, familiarity {text.familiarity(result.familiarity)}.{note}"
    return sheet.write(words, MARGIN, top + side * min(1 / picture.shape, 1) + GAP / 2, 10, width=side)


def _write_why_not(sheet: Sheet, layout: Layout, top: float) -> float:
    rival = layout.result.rival
    assert rival is not None
    top = sheet.write(f"Why not {text.readable(rival.label)}?", MARGIN, top + 2 * GAP, 15)
    return sheet.write(text.why_rival_lost(layout.result, rival), MARGIN, top, 10, GREY) + GAP


def _draw_cards(
    sheet: Sheet, overview: Overview, cards: tuple[Card, ...], left: float, top: float, across: int
) -> float:
    width = (MARGIN + INNER_WIDTH - left + GAP) / across - GAP
    for line in batched(cards, across):
        height, bottoms = width * min(max(1 / card.picture.shape for card in line), 1), []
        for at, card in enumerate(line):
            sheet.show(card.picture, start := left + at * (width + GAP), top, width, height)
            if overview.shows_scores:
                bottoms.append(_write_score(sheet, card.column, start, top + height + GAP / 2, width))
            else:
                name = PurePosixPath(card.column.match.source).name + ("" if card.has_voted else ", no vote")
                bottoms.append(sheet.write(name, start, top + height + GAP / 2, 7.5, GREY, width))
        top = max(bottoms) + GAP
    return top


def _write_score(sheet: Sheet, column: Column, left: float, top: float, width: float) -> float:
    top = sheet.write(f"Score {column.score}, {column.rank}", left, top, 10, width=width)
    for line in filter(None, (text.as_sum(column.parts), PurePosixPath(column.match.source).name)):
        top = sheet.write(line, left, top, 7.5, GREY, width)
    return top


def _draw_table(sheet: Sheet, overview: Overview, top: float) -> float:
    result, first = overview.layout.result, overview.rows[0]
    top = sheet.write(text.CLOSE_UPS, MARGIN, top + 2 * GAP, 15)
    top = (
        sheet.write(
            text.table_key(result, [row.mark.name for row in overview.rows], is_shared=bool(first.query)),
            MARGIN,
            top,
            10,
            GREY,
        )
        + GAP
    )
    pictures = 1 + len(first.answer) + len(first.rival) if first.query else 2 * len(first.answer)
    step = min((INNER_WIDTH - _NAME - (_BAR if first.rival else 0)) / pictures, _CLOSE_UP)
    left, across = MARGIN + _NAME, step * len(first.answer) * (1 if first.query else 2)
    headings = [("The photo", step)] if first.query else []
    headings.append((text.readable(result.label), across))
    if result.rival:
        headings += [("Closer match", _BAR), (text.readable(result.rival.label), step * len(first.rival))]
    starts = accumulate((width for _, width in headings), initial=left)
    top = max(
        sheet.write(words, at, top, 10, width=width) for (words, width), at in zip(headings, starts, strict=False)
    )
    for row in overview.rows:
        top = _draw_row(sheet, row, MARGIN, top, step, overview.shows_scores) + GAP
    return top


def _draw_row(sheet: Sheet, row: Row, left: float, top: float, step: float, shows_scores: bool) -> float:
    side, bottoms = step - GAP / 2, [top + step]
    _write_in(sheet.fill(row.mark.colour, left, top, _NAME - GAP, side), row.mark.name, row.mark.ink, 12)
    left += _NAME

    def draw(close_ups: tuple[CloseUp | None, ...], left: float) -> float:
        for each in close_ups:
            if each is None:
                _write_in(sheet.fill(_TRACK_COLOUR, left, top, side, side), text.HIDDEN_PART, GREY, 8)
                left += step if row.query else 2 * step
                continue
            if each.query:  # it moves up close, so that the pairs stand apart
                sheet.show(each.query, left + GAP, top, side - GAP / 2, side)
                left += step
            sheet.show(each.picture, left, top, side - GAP / 2 if each.query else side, side)
            left += step
            if shows_scores and each.similarity is not None:
                bottoms.append(sheet.write(text.alike(each.similarity), left - step, top + step, 7.5, GREY, side))
        return left

    left = draw((CloseUp(row.query), *row.answer) if row.query else row.answer, left)
    if row.rival:
        half, middle = _BAR / 2 - GAP, left + _BAR / 2
        sheet.fill(_TRACK_COLOUR, middle - half, top + 0.3 * side, 2 * half, 0.12)
        colour, length = _ANSWER_COLOUR if row.lean > 0 else _RIVAL_COLOUR, max(half * abs(row.lean), 0.01)
        sheet.fill(colour, middle - length if row.lean > 0 else middle, top + 0.3 * side, length, 0.12)
        sheet.fill("black", middle - 0.005, top + 0.3 * side - 0.03, 0.01, 0.18)
        bottoms.append(sheet.write(row.favours, middle - half, top + 0.3 * side + 0.18, 9, width=2 * half))
        draw(row.rival, left + _BAR)
    return max(bottoms)


def _write_in(axes: Axes, words: str, colour: str, points: float) -> None:
    axes.text(0.5, 0.5, words, color=colour, size=points, ha="center", va="center")


def _draw_as_the_paper_does(sheet: Sheet, layout: Layout, top: float) -> float:
    top = max(_draw_query(sheet, layout, layout.query, top, _PANEL), _draw_columns(sheet, layout.columns, top))
    return (
        _draw_columns(sheet, layout.rival_columns, _write_why_not(sheet, layout, top)) if layout.result.rival else top
    )


def _draw_columns(sheet: Sheet, columns: tuple[Column, ...], top: float) -> float:
    bottoms = []
    for number, column in enumerate(columns, 1):
        left, below = MARGIN + GAP + number * (_PANEL + GAP), top
        for picture in filter(None, (column.query, column.neighbor)):
            sheet.show(picture, left, below, _PANEL, _PANEL)
            below += _PANEL + GAP / 2
        bottoms.append(_write_score(sheet, column, left, below, _PANEL))
    return max(bottoms)


def _draw_pair(sheet: Sheet, layout: PairLayout, top: float) -> float:
    height, left = min((INNER_WIDTH - GAP) / sum(each.shape for each in layout.pictures), 3 * _PANEL), MARGIN
    for picture in layout.pictures:
        sheet.show(picture, left, top, picture.shape * height, height)
        left += picture.shape * height + GAP
    top, width = top + height + 2 * GAP, INNER_WIDTH / 5
    for line in batched(pair_rows(layout), 5):
        step = (width - _NAME - GAP) / 2
        top = GAP + max(_draw_row(sheet, row, MARGIN + at * width, top, step, True) for at, row in enumerate(line))
    return top
