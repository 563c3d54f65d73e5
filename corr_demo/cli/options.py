"""Arguments and options that several commands take."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from corr_demo.methods import METHODS

if TYPE_CHECKING:
    from corr_demo.explainer import Explainer
    from corr_demo.recipes import Settings

ALL_METHODS = ",".join(METHODS)
_SETTINGS = "Settings (default: the gallery's)"
Source = Annotated[str, Argument(help="Class folders, a zip or tar, a CSV or TSV table, hf://owner/name, or cub.")]
Gallery = Annotated[
    str | None, Option(envvar="CORR_DEMO_GALLERY", help="A folder or hf://owner/name@revision. Default: the starter.")
]
Methods = Annotated[str, Option(help="The methods, separated by commas.")]
PatchMethod = Annotated[str, Option(help="emd or chm.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Cub = Annotated[Path, Argument(help="CUB's folder.")]
MatcherFile = Annotated[
    Path | None, Option(help="A published CHM checkpoint, or a file from train-matcher. Default: bundled.")
]
FigureFile = Annotated[Path | None, Option(help="Draw the result in this PNG, SVG or PDF file.")]
HeatMap = Annotated[bool, Option("--heat-map", help="Lay the importance maps over the photos of a figure or report.")]
Focus = Annotated[
    list[str] | None, Option(metavar="X,Y", help="Compare only the cell under this point, in pixels. Repeat for more.")
]
N = Annotated[int | None, Option(help="Candidates to re-rank.", rich_help_panel=_SETTINGS)]
K = Annotated[int | None, Option(help="Best candidates that vote.", rich_help_panel=_SETTINGS)]
Threshold = Annotated[float | None, Option(help="T: CHM ignores less important cells.", rich_help_panel=_SETTINGS)]
Boxes = Annotated[int | None, Option(help="Patch pairs to score and draw.", rich_help_panel=_SETTINGS)]
EmdWeights = Annotated[str | None, Option(help="EMD's marginals: cc or uniform.", rich_help_panel=_SETTINGS)]
EmdPairs = Annotated[str | None, Option(help="Pairs in EMD's score: top or all.", rich_help_panel=_SETTINGS)]
Ties = Annotated[str | None, Option(help="What settles a tied vote: order or rank.", rich_help_panel=_SETTINGS)]
WholePhoto = Annotated[
    float | None, Option(help="The whole photos' share of a score; 0 is the boxes alone.", rich_help_panel=_SETTINGS)
]


def load(gallery: str | None) -> "Explainer":
    from corr_demo.explainer import Explainer

    return Explainer.load(gallery)


def with_options(settings: "Settings", context: typer.Context) -> "Settings":
    """Apply a command's options for the settings, which are named as the fields are."""
    return settings.replace(**{field.name: context.params[field.name] for field in fields(settings)})
