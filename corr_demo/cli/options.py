"""Arguments and options that several commands take."""

import os
import re
import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from corr_demo.classify.methods import METHODS
from corr_demo.common.loopback import reach_beyond_loopback
from corr_demo.errors import CorrDemoError

if TYPE_CHECKING:
    from corr_demo.explainer import Explainer

ALL_METHODS = ",".join(METHODS)
Source = Annotated[str, Argument(help="Class folders, a zip or tar, a table of labels, hf://owner/name, or cub.")]
Gallery = Annotated[
    str | None, Option(envvar="CORR_DEMO_GALLERY", help="A folder or hf://owner/name@revision. Default: the starter.")
]
Methods = Annotated[str, Option(help="The methods, separated by commas.")]
Limit = Annotated[int | None, Option(help="Take a seeded sample of this size, spread over the classes.")]
PatchMethod = Annotated[str, Option(help="emd or chm.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Auth = Annotated[str | None, Option(metavar="USER:PASSWORD", help="Make visitors log in. Or set CORR_DEMO_AUTH.")]
Cub = Annotated[Path, Argument(help="CUB's folder.")]
MatcherFile = Annotated[
    Path | None, Option(help="A published CHM checkpoint, or a file from train-matcher. Default: bundled.")
]
FigureFile = Annotated[Path | None, Option(help="Draw the result in this PNG, SVG or PDF file.")]
HeatMap = Annotated[bool, Option("--heat-map", help="Lay the importance maps over the photos of a figure or report.")]
Focus = Annotated[
    list[str] | None, Option(metavar="X,Y", help="Compare only the cell under this point, in pixels. Repeat for more.")
]
_SETTINGS = {
    "n": (int, "Candidates to re-rank."),
    "k": (int, "Best candidates that vote."),
    "threshold": (float, "T: CHM ignores less important cells."),
    "boxes": (int, "Patch pairs to score and draw."),
    "emd_weights": (str, "EMD's marginals: cc or uniform."),
    "emd_pairs": (str, "Pairs in EMD's score: top or all."),
    "ties": (str, "What settles a tied vote: order or rank."),
    "whole_photo": (float, "The whole photos' share of a score; 0 is the boxes alone."),
    "evidence": (float, "How fast boxes with weaker evidence lose weight; 0 is their matches alone."),
}


def takes_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each named setting, or for all of them, in place of its `**changes`."""

    def option(name: str) -> Parameter:
        kind, words = _SETTINGS[name]
        described = Option(help=words, rich_help_panel="Settings (default: the gallery's)")
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, described])

    def decorate(command: Any) -> Callable[..., None]:
        *own, _ = signature(command).parameters.values()
        command.__signature__ = Signature([*own, *map(option, names or _SETTINGS)])  # Typer reads this
        return command

    return decorate


def takes_device(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --device. It is kept in the environment, so that it holds for any process that is started too."""

    @wraps(command)
    def run(*, device: str | None, **options: Any) -> None:
        if device:
            os.environ["CORR_DEMO_DEVICE"] = device
        os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # for the operators that Apple's GPUs lack
        command(**options)

    described = Option(help="cpu, cuda, cuda:1 or mps. Default: CUDA if it works.", envvar="CORR_DEMO_DEVICE")
    option = Parameter("device", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[str | None, described])
    run.__signature__ = Signature([*signature(command).parameters.values(), option])  # type: ignore[attr-defined]
    return run


def login_from(auth: str | None, *, to_edit: bool = False) -> tuple[str, str] | None:
    auth = os.environ.get("CORR_DEMO_AUTH") if auth is None else auth  # Typer would ignore an empty variable
    user, _, password = (auth or "").partition(":")
    if auth is not None and not (user.strip() and password):
        raise CorrDemoError("--auth and CORR_DEMO_AUTH take a user name and a password, as USER:PASSWORD")
    if to_edit and not auth and (reason := reach_beyond_loopback()):
        raise CorrDemoError(f"Others could reach this page, since {reason}, so editing needs --auth USER:PASSWORD")
    return (user.strip(), password) if auth else None


def points_from(option: str, values: list[str] | None) -> list[tuple[float, float]]:
    """Parse points such as "120,80". One value may hold several points, with or without brackets."""
    points: list[tuple[float, float]] = []
    for value in values or []:
        try:
            numbers = list(map(float, re.split(r"[\s,;()\[\]]+", value.strip(" ;()[]"))))
            points += zip(numbers[::2], numbers[1::2], strict=True)
        except ValueError as error:
            raise CorrDemoError(f"{option} takes X,Y in pixels, such as 120,80, not {value!r}") from error
    return points


def load(gallery: str | None) -> "Explainer":
    from corr_demo.explainer import Explainer

    if (explainer := Explainer.load(gallery)).gallery.device.type != "cpu":
        print(f"Device: {explainer.gallery.encoder.runtime}", file=sys.stderr)
    return explainer
