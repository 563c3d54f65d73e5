"""A layout as a matplotlib figure."""

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.render.layout import Layout, Picture
from corr_demo.render.text import as_sum

_PANEL_INCHES = 2.2
_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def save_figure(layout: Layout, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise CorrDemoError(f"Cannot write {path}: a figure's name must end in one of {', '.join(_FORMATS)}")
    try:
        draw_figure(layout).savefig(path, dpi=150, bbox_inches="tight")
    except OSError as error:
        raise CorrDemoError(f"Cannot write {path}: {first_line(error)}") from error


def draw_figure(layout: Layout) -> Figure:
    rows, columns = 1 + layout.view.has_boxes, 1 + len(layout.columns)
    figure = Figure(figsize=(columns * _PANEL_INCHES, rows * _PANEL_INCHES + 0.9), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    figure.suptitle(f"{layout.view.name}: {layout.headline}", fontsize=14, parse_math=False)
    figure.supxlabel(layout.ranking, fontsize=9)
    _draw(figure.add_subplot(grid[:, 0]), layout.query, "Query")
    for number, column in enumerate(layout.columns, 1):
        title = f"Neighbour {number}, score {column.score}\n{as_sum(column.parts)}".rstrip()
        _draw(figure.add_subplot(grid[-1, number]), column.neighbor, title)
        if column.query:
            _draw(figure.add_subplot(grid[0, number]), column.query, "Query")
    return figure


def _draw(axes: Axes, picture: Picture, title: str) -> None:
    width, height = picture.size
    axes.imshow(Image.open(io.BytesIO(picture.jpeg)), extent=(0, width, height, 0))
    outline = withStroke(linewidth=3.2, foreground="black", alpha=0.6)
    for mark in picture.marks:
        left, top, right, bottom = mark.box
        style = {"fill": False, "edgecolor": mark.colour, "linewidth": 1.8, "path_effects": [outline]}
        axes.add_patch(Rectangle((left, top), right - left, bottom - top)).set(**style)
    left, top, right, bottom = picture.window
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.set_title(title, fontsize=8)
    axes.set_axis_off()
