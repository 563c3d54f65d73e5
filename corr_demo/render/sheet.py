"""A matplotlib figure that takes words and pictures. Lengths are in inches, measured from the top left."""

import io
import re
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from PIL import Image

from corr_demo.images.framing import Box, Frame
from corr_demo.images.photos import Photo
from corr_demo.render.fonts import families_for
from corr_demo.render.picture import HEAT_OPACITY, PINK, Picture

WIDTH, MARGIN, GAP = 14.0, 0.15, 0.08
INNER_WIDTH = WIDTH - 2 * MARGIN
GREY = "#555555"
_TAG = 0.9  # a tag's size relative to its size on the web page; print is sharper, so it can be smaller
_FULL = 0.97  # the share of the available width that a line of text may fill
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Sheet:
    """A figure that is filled from the top down. It is one inch tall until `finish` sets its real height."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(WIDTH, 1))
        self._panels: list[tuple[Axes, float, float, float, float]] = []
        self._lines: list[tuple[Text, float, float]] = []

    def write(
        self,
        words: str,
        left: float,
        top: float,
        points: float,
        colour: str = "black",
        width: float = INNER_WIDTH,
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

    def show(self, picture: Picture, left: float, top: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), anchor="NW")
        self._panels.append((axes, left, top, width, height))
        start, end = np.reshape(picture.window, (2, 2))
        _draw_picture(axes, picture, points_a_pixel=72 * min((width, height) / (end - start)))
        return axes

    def fill(self, colour: str, left: float, top: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1), facecolor=colour, xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        self._panels.append((axes, left, top, width, height))
        return axes

    def finish(self, bottom: float) -> Figure:
        total = bottom + MARGIN
        self.figure.set_figheight(total)
        for axes, left, top, width, height in self._panels:
            axes.set_position((left / WIDTH, 1 - (top + height) / total, width / WIDTH, height / total))
        for line, left, top in self._lines:
            line.set_position((left / WIDTH, 1 - top / total))
        return self.figure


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
        outline(axes, region, PINK, linewidth=1.2)
    for mark in picture.marks:
        if mark.is_point:
            axes.add_patch(Circle(mark.box[:2], picture.tag_radius / 2.5, facecolor=mark.colour, edgecolor="black"))
        else:
            outline(axes, mark.box, mark.colour)
    radius = _TAG * picture.tag_radius
    size = 1.5 * radius * points_a_pixel
    for mark in (each for each in picture.marks if each.name):
        axes.add_patch(Circle(mark.tag, radius, facecolor=mark.colour, edgecolor="black", linewidth=0.5))
        axes.text(*mark.tag, mark.name, size=size, color=mark.ink, weight="bold", ha="center", va="center_baseline")
    left, top, right, bottom = picture.window
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()


def outline(axes: Axes, box: Box, colour: str, linewidth: float = 1.8, linestyle: str = "-") -> None:
    left, top, right, bottom = box
    halo = withStroke(linewidth=linewidth + 1.4, foreground="black", alpha=0.6)
    rectangle = axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False))
    rectangle.set(edgecolor=colour, linewidth=linewidth, linestyle=linestyle, path_effects=[halo])
