"""Draws a layout as a matplotlib figure. Lengths are in inches, measured from the top left."""

import io
import re
import textwrap
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from matplotlib import rcParams, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from PIL import Image

from corr_demo.common.outputs import write_output
from corr_demo.errors import CorrDemoError
from corr_demo.images.framing import Box, Frame
from corr_demo.images.photos import Photo
from corr_demo.render import text
from corr_demo.render.fonts import families_for
from corr_demo.render.layout import Column, ContrastRow, Layout, PairLayout
from corr_demo.render.picture import HEAT_OPACITY, PINK, Picture

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_PANEL, _GAP, _MARGIN = 2.2, 0.08, 0.15
_WIDTH = 6 * _PANEL + 6 * _GAP + 2 * _MARGIN
_CONTRASTS_ACROSS = 5
_TAG = 0.8  # a tag's size relative to its size on the web page; print is sharper, so it can be smaller
_FULL = 0.97  # the share of the available width that a line of text may fill
_GREY = "#555555"
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_STYLE = {
    "text.parse_math": False,  # a name with dollar signs must not be read as a formula
    "text.hinting": "none",  # so that a line keeps its measured width at any resolution
    "svg.fonttype": "none",  # so that words can be searched for and edited
    "image.composite_image": False,  # merging a photo with its heat map would fade the map
}


def save_figure(layout: Layout | PairLayout, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise CorrDemoError(f"Cannot write {path}: a figure's name must end in one of {', '.join(_FORMATS)}")
    write_output(path, "figure", figure_bytes(layout, path.suffix[1:].lower()))


def figure_bytes(layout: Layout | PairLayout, kind: str, dpi: int = 200) -> bytes:
    stream = io.BytesIO()
    options: dict[str, Any] = {} if kind in ("svg", "pdf") else {"pil_kwargs": {"compress_level": 3, "quality": 92}}
    with style.context(["default", _STYLE]):
        figure = draw_figure(layout)
        # Journals ask for Type 42 fonts, but matplotlib cannot embed every fallback font in that format.
        rcParams["pdf.fonttype"] = 42 if all(len(line.get_fontfamily()) == 1 for line in figure.texts) else 3
        figure.savefig(stream, format=kind, dpi=dpi, **options)
    return stream.getvalue()


def draw_figure(layout: Layout | PairLayout) -> Figure:
    sheet = _Sheet()
    bottom = sheet.write(layout.sentence, _MARGIN, _MARGIN, 15)
    if isinstance(layout, PairLayout):
        return sheet.finish(_draw_pair(sheet, layout, bottom))
    return sheet.finish(_draw_explanation(sheet, layout, bottom))


class _Sheet:
    """A figure that is filled from the top down. It is one inch tall until `finish` sets its real height."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(_WIDTH, 1))
        self._panels: list[tuple[Axes, float, float, float, float]] = []
        self._lines: list[tuple[Text, float, float]] = []

    def write(
        self,
        words: str,
        left: float,
        top: float,
        points: float,
        colour: str = "black",
        width: float = _WIDTH - 2 * _MARGIN,
    ) -> float:
        """Add text, wrapped to the width, and return the position of its bottom edge."""
        words = _NOT_XML.sub("\ufffd", words)
        line = self.figure.text(0, 0, words, size=points, color=colour, va="top", family=families_for(words))
        letters = len(words)
        while letters > 1 and (excess := line.get_window_extent().width / self.figure.dpi / width / _FULL) > 1:
            letters = max(min(int(letters / excess), letters - 1), 1)
            line.set_text(textwrap.fill(words, letters))
        self._lines.append((line, left, top))
        return top + 1.35 * points / 72 * (1 + line.get_text().count("\n"))

    def show(self, picture: Picture, left: float, top: float, width: float = _PANEL, height: float = _PANEL) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), anchor="N")
        self._panels.append((axes, left, top, width, height))
        start, end = np.reshape(picture.window, (2, 2))
        _draw_picture(axes, picture, points_a_pixel=72 * min((width, height) / (end - start)))
        return axes

    def finish(self, bottom: float) -> Figure:
        total = bottom + _MARGIN
        self.figure.set_figheight(total)
        for axes, left, top, width, height in self._panels:
            axes.set_position((left / _WIDTH, 1 - (top + height) / total, width / _WIDTH, height / total))
        for line, left, top in self._lines:
            line.set_position((left / _WIDTH, 1 - top / total))
        return self.figure


def _draw_explanation(sheet: _Sheet, layout: Layout, top: float) -> float:
    result = layout.result
    notes = [f"{layout.view.name}.", text.how_ranked(result), _key(layout.columns[0].neighbor)]
    notes += [layout.focus_change, layout.how_much_is_drawn, text.marked_regions(result)]
    top = sheet.write(" ".join(filter(None, notes)), _MARGIN, top, 10, _GREY) + _GAP
    whole = sheet.show(layout.query, _MARGIN, top)
    _outline(whole, result.frame, "white", linewidth=0.9, linestyle="--")
    for cell in result.focus_cells:
        _outline(whole, cell, "white")
    height = _PANEL * min(result.size[1] / result.size[0], 1)
    below_query = sheet.write(
        f"Query, familiarity {text.familiarity(result.familiarity)}", _MARGIN, top + height + _GAP / 2, 10
    )
    bottom = max(below_query, _draw_columns(sheet, layout.columns, top))
    if rival := result.rival:
        top = sheet.write(f"Why not {text.readable(rival.label)}?", _MARGIN, bottom + 2 * _GAP, 15)
        top = sheet.write(text.why_rival_lost(result, rival), _MARGIN, top, 10, _GREY) + _GAP
        bottom = _draw_columns(sheet, layout.rival_columns, top)
        if layout.contrasts:
            sides = f"{text.readable(result.label)}, the query and {text.readable(rival.label)}"
            top = sheet.write(text.CONTRASTS, _MARGIN, bottom + 2 * _GAP, 15)
            top = sheet.write(f"From the left, each shows {sides}.", _MARGIN, top, 10, _GREY) + _GAP
            bottom = _draw_contrasts(sheet, layout.contrasts, top)
    return bottom


def _draw_contrasts(sheet: _Sheet, rows: tuple[ContrastRow, ...], top: float) -> float:
    width = (_WIDTH - 2 * _MARGIN) / _CONTRASTS_ACROSS
    side = (width - 3 * _GAP) / 3
    for line in batched(rows, _CONTRASTS_ACROSS):
        bottoms = []
        for at, row in enumerate(line):
            left = _MARGIN + at * width
            for place, picture in enumerate(row.pictures):
                sheet.show(picture, left + place * (side + _GAP / 3), top, side, side)
            bottoms.append(sheet.write(f"{row.name} {row.words}", left, top + side + _GAP / 2, 9, width=3 * side))
        top = max(bottoms) + _GAP
    return top


def _draw_columns(sheet: _Sheet, columns: tuple[Column, ...], top: float) -> float:
    bottoms = []
    for number, column in enumerate(columns, 1):
        left, below = _MARGIN + _GAP + number * (_PANEL + _GAP), top
        for picture in filter(None, (column.query, column.neighbor)):
            sheet.show(picture, left, below)
            below += _PANEL + _GAP / 2
        below = sheet.write(f"Score {column.score}, {column.rank}", left, below, 10, width=_PANEL)
        for line in filter(None, (text.as_sum(column.parts), PurePosixPath(column.source).name)):
            below = sheet.write(line, left, below, 7.5, _GREY, _PANEL)
        bottoms.append(below)
    return max(bottoms)


def _draw_pair(sheet: _Sheet, layout: PairLayout, top: float) -> float:
    top = (
        sheet.write(f"{text.how_ranked(layout.result)} {_key(layout.pictures[0])}".strip(), _MARGIN, top, 10, _GREY)
        + _GAP
    )
    shapes = [picture.size[0] / picture.size[1] for picture in layout.pictures]
    height, left = min((_WIDTH - 2 * _MARGIN - _GAP) / sum(shapes), 3 * _PANEL), _MARGIN
    for picture, shape in zip(layout.pictures, shapes, strict=True):
        sheet.show(picture, left, top, shape * height, height)
        left += shape * height + _GAP
    similarities = ",  ".join(f"{pair.number}: {pair.similarity:.2f}" for pair in layout.result.match.pairs)
    bottom = sheet.write(f"Similarity of pair {similarities}", _MARGIN, top + height + _GAP, 10)
    return sheet.write(text.POINTS_KEY, _MARGIN, bottom, 10, _GREY) if layout.landings else bottom


def _key(picture: Picture) -> str:
    return "Warmer, brighter patches count for more." if picture.heat else ""


def _draw_picture(axes: Axes, picture: Picture, points_a_pixel: float) -> None:
    # Only the pixels in the window go into the file.
    photo = Photo.from_copy(picture.jpeg, picture.size)
    seen = photo.scaled(Frame.around(picture.size, np.reshape(picture.window, (2, 2))).box)
    crop = np.concatenate([np.floor(seen[:2]), np.ceil(seen[2:])])
    left, top, right, bottom = crop * (picture.size * 2) / (photo.image.size * 2)
    pixels = photo.image.crop(tuple(crop)).convert("L" if picture.heat else "RGB").convert("RGB")
    axes.imshow(pixels, extent=(left, right, bottom, top), interpolation="bilinear")
    for heat, opacity in ((picture.heat, HEAT_OPACITY), (picture.tint, None)):
        if heat:
            left, top, right, bottom = heat.box
            cells = Image.open(io.BytesIO(heat.png))
            axes.imshow(cells, extent=(left, right, bottom, top), interpolation="bilinear", alpha=opacity)
    for region in picture.regions:
        _outline(axes, region, PINK, linewidth=1.2)
    for mark in picture.marks:
        if mark.is_point:
            axes.add_patch(Circle(mark.box[:2], picture.tag_radius / 2.5, facecolor=mark.colour, edgecolor="black"))
        else:
            _outline(axes, mark.box, mark.colour)
    radius = _TAG * picture.tag_radius
    size = 1.5 * radius * points_a_pixel
    for mark in (each for each in picture.marks if each.name):
        axes.add_patch(Circle(mark.tag, radius, facecolor=mark.colour, edgecolor="black", linewidth=0.5))
        axes.text(*mark.tag, mark.name, size=size, color=mark.ink, weight="bold", ha="center", va="center_baseline")
    left, top, right, bottom = picture.window
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def _outline(axes: Axes, box: Box, colour: str, linewidth: float = 1.8, linestyle: str = "-") -> None:
    left, top, right, bottom = box
    halo = withStroke(linewidth=linewidth + 1.4, foreground="black", alpha=0.6)
    rectangle = axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False))
    rectangle.set(edgecolor=colour, linewidth=linewidth, linestyle=linestyle, path_effects=[halo])
