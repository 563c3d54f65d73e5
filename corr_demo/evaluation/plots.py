"""Draws the plots of an evaluation's report."""

import io
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corr_demo.classify.methods import METHOD_NAMES

_COLOURS = {"linear": "#6b7280", "knn": "#0072b2", "emd": "#d55e00", "chm": "#009e73"}
_MARKERS = {"linear": "D", "knn": "o", "emd": "s", "chm": "^"}
_STYLE = {"axes.spines.top": False, "axes.spines.right": False, "font.size": 10}

Methods = dict[str, dict[str, Any]]


def evaluation_plots(methods: Methods) -> dict[str, bytes]:
    """Return each plot as a PNG file, keyed by its title."""
    plots = {}
    for title, draw in (
        ("Top-1, with 95% intervals", _top1),
        ("Calibration", _reliability),
        ("Top-1 by class", _classes),
    ):
        with style.context(["default", _STYLE]):
            figure, stream = Figure((4.2, 3.3), layout="constrained"), io.BytesIO()
            draw(figure.add_subplot(title=title), methods)
            figure.savefig(stream, format="png", dpi=200)
        plots[title] = stream.getvalue()
    return plots


def _look(method: str) -> dict[str, Any]:
    return {"color": _COLOURS[method], "marker": _MARKERS[method], "label": METHOD_NAMES[method]}


def _top1(axes: Axes, methods: Methods) -> None:
    for place, (method, figures) in enumerate(methods.items()):
        axes.plot(figures["top1_interval"], [place] * 2, color=_COLOURS[method])
        axes.plot(figures["top1"], place, **_look(method))
        axes.annotate(
            f"{figures['top1']:.1f}", (figures["top1"], place), (0, 7), textcoords="offset points", ha="center"
        )
    axes.set_yticks(range(len(methods)), [METHOD_NAMES[method] for method in methods])
    axes.set(xlabel="Right answers (%)", ylim=(len(methods) - 0.5, -0.6))


def _reliability(axes: Axes, methods: Methods) -> None:
    axes.plot([0, 100], [0, 100], color="#bbbbbb", linestyle="--", linewidth=1)
    for method, figures in methods.items():
        confidence, top1, photos = (
            [each[key] for each in figures["calibration"]] for key in ("confidence", "top1", "n")
        )
        sizes = [6 + 150 * (count / figures["n"]) ** 0.75 for count in photos]
        axes.scatter(confidence, top1, sizes, alpha=0.75, linewidths=0, **_look(method))
    axes.set(xlabel="Confidence (%); larger marks have more photos", ylabel="Right answers (%)")
    for mark in axes.legend(loc="best").legend_handles:
        mark.set(sizes=[30])  # type: ignore[union-attr]


def _classes(axes: Axes, methods: Methods) -> None:
    for method, figures in methods.items():
        shares = sorted(each["top1"] for each in figures["classes"].values())
        axes.stairs(shares, baseline=None, color=_COLOURS[method], label=METHOD_NAMES[method], linewidth=1.5)
    axes.set(xlabel="Classes, from each method’s worst to its best", ylabel="Right answers (%)", ylim=(-3, 103))
    axes.locator_params("x", integer=True)
    axes.legend(loc="best")
