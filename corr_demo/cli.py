"""The command line. Each command imports what it needs, so that --help does not wait for torch."""

import json
import re
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from corr_demo.errors import CorrDemoError, choose, first_line
from corr_demo.methods import DEFAULT_VIEW, METHODS, VIEWS, method_named, methods_named, view_named

if TYPE_CHECKING:
    from corr_demo.explainer import Explainer
    from corr_demo.recipes import Settings

app = typer.Typer(
    help="Classify photos by their nearest neighbours in a labelled gallery, and show the patches that match.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

_ALL_METHODS = ",".join(METHODS)
_SETTINGS = "Settings (default: the gallery's)"
_FIGURES = {
    "top1_boxes_alone": "by boxes alone",
    "ece": "calibration error",
    "unfamiliar": "unfamiliar",
    "same_part": "same part",
}
Source = Annotated[Path, Argument(help="A folder of class folders, or CUB's layout.")]
Gallery = Annotated[
    str | None, Option(envvar="CORR_DEMO_GALLERY", help="A folder or hf://owner/name. Default: the starter.")
]
Methods = Annotated[str, Option(help="The methods, separated by commas.")]
PatchMethod = Annotated[str, Option(help="emd or chm.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Cub = Annotated[Path, Argument(help="CUB's folder.")]
MatcherFile = Annotated[
    Path | None, Option(help="A published CHM checkpoint, or a file from train-matcher. Default: bundled.")
]
FigureFile = Annotated[Path | None, Option(help="Draw the result in this PNG, SVG or PDF file.")]
HeatMap = Annotated[bool, Option("--heat-map", help="Lay the importance maps over the figure's photos.")]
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


@app.command()
def serve(gallery: Gallery = None) -> None:
    """Serve the page. GRADIO_SERVER_PORT and Gradio's other variables apply."""
    from corr_demo.ui.page import serve_page

    serve_page(_load(gallery))


@app.command()
def build(
    source: Source,
    out: Annotated[Path, Option(help="The gallery's folder.")],
    recipe: Annotated[
        str | None, Option(help="dino-small, dino-base or paper. Default: the gallery's own, or dino-small.")
    ] = None,
    backbone: Annotated[str | None, Option(help="A timm model, in place of the recipe's.")] = None,
    matcher: MatcherFile = None,
    k: Annotated[int | None, Option(help="Best candidates that vote.")] = None,
) -> None:
    """Build a gallery from labelled photos."""
    from corr_demo.gallery.build import build_gallery

    built = build_gallery(source, out, recipe=recipe, backbone=backbone, matcher=matcher, k=k)
    skipped = f"; skipped {built.skipped} unreadable" if built.skipped else ""
    print(
        f"Built {built.folder}: {built.photos} photos in {built.classes} classes, N = {built.n}, k = {built.k}{skipped}"
    )


@app.command()
def explain(
    context: typer.Context,
    photos: Annotated[list[Path], Argument(help="The photos to classify.")],
    gallery: Gallery = None,
    view: Annotated[str, Option(help=f"{', '.join(VIEWS)}, in any letter case.")] = DEFAULT_VIEW,
    as_json: AsJson = False,
    figure: FigureFile = None,
    heat_map: HeatMap = False,
    focus: Focus = None,
    why_not: Annotated[str | None, Option(metavar="CLASS", help="Show this class's best matches too.")] = None,
    n: N = None,
    k: K = None,
    threshold: Threshold = None,
    boxes: Boxes = None,
    emd_weights: EmdWeights = None,
    emd_pairs: EmdPairs = None,
    ties: Ties = None,
    whole_photo: WholePhoto = None,
) -> None:
    """Classify photos and say why."""
    from corr_demo.render.layout import lay_out
    from corr_demo.render.terminal import summarise

    shown = view_named(view)
    if figure and len(photos) > 1:
        raise CorrDemoError(f"--figure draws one photo, and {len(photos)} were given")
    points = _points("--focus", focus)
    _check_figure(figure, heat_map, photos)
    explainer = _load(gallery)
    settings = _with_options(explainer.settings, context)
    explainer.gallery.manifest.recipe.check(settings, len(explainer.gallery))  # once, not for each photo
    rival = None if why_not is None else explainer.gallery.class_named(why_not)
    failed = False
    for path in photos:
        query = None
        try:
            query = explainer.embed(path, methods=[shown.method])
            result = explainer.explain(query, shown.method, focus=points, settings=settings)
        except CorrDemoError as error:
            print(f"{path}: {error}" if query else error, file=sys.stderr)
            failed = True
            continue
        automatic = (
            explainer.explain(query, shown.method, settings=settings) if points and (figure or not as_json) else None
        )
        if rival is not None:
            result = explainer.why_not(query, result, rival)
        print(json.dumps(result.to_dict()) if as_json else f"{path}: {summarise(result, automatic)}", flush=True)
        if figure:
            from corr_demo.render.figure import save_figure

            save_figure(lay_out(result, shown, heat=heat_map, automatic=automatic), figure)
    if failed:
        raise typer.Exit(1)


@app.command()
def compare(
    first: Annotated[Path, Argument(help="The photo that gets the boxes.")],
    second: Annotated[Path, Argument(help="The photo to find their partners in.")],
    gallery: Gallery = None,
    method: PatchMethod = "emd",
    point: Annotated[
        list[str] | None, Option(metavar="X,Y", help="Say where this point of the first lands. Repeat for more.")
    ] = None,
    focus: Focus = None,
    boxes: Boxes = None,
    as_json: AsJson = False,
    figure: FigureFile = None,
    heat_map: HeatMap = False,
) -> None:
    """Find the corresponding patches of any two photos."""
    from corr_demo.images import open_photo
    from corr_demo.render.layout import lay_out_pair
    from corr_demo.render.terminal import summarise_comparison

    points, chosen = _points("--point", point), _points("--focus", focus)
    _check_figure(figure, heat_map, [first, second])
    photos, explainer = (open_photo(first), open_photo(second)), _load(gallery)
    result = explainer.compare(*photos, method, focus=chosen, settings=explainer.settings.replace(boxes=boxes))
    landed = explainer.transfer(*photos, points).tolist()
    layout = lay_out_pair(
        result, [(start, (x, y)) for start, (x, y) in zip(points, landed, strict=True)], heat=heat_map
    )
    print(json.dumps(layout.to_dict()) if as_json else summarise_comparison(result, layout.landings))
    if figure:
        from corr_demo.render.figure import save_figure

        save_figure(layout, figure)


@app.command()
def evaluate(
    context: typer.Context,
    source: Source,
    gallery: Gallery = None,
    method: Methods = _ALL_METHODS,
    limit: Annotated[int | None, Option(help="Take a seeded sample of this size, spread over the classes.")] = None,
    as_json: AsJson = False,
    n: N = None,
    k: K = None,
    threshold: Threshold = None,
    boxes: Boxes = None,
    emd_weights: EmdWeights = None,
    emd_pairs: EmdPairs = None,
    ties: Ties = None,
    whole_photo: WholePhoto = None,
) -> None:
    """Measure accuracy and calibration on labelled test photos."""
    from corr_demo.study import evaluation

    explainer = _load(gallery)
    settings = _with_options(explainer.settings, context)
    report = evaluation.evaluate(source, explainer, method=method, limit=limit, settings=settings)
    lines = [
        f"{name}: {row['top1']:.1f}% top-1 on {row['n']} photos"
        + "".join(f", {words} {row[key]:.1f}%" for key, words in _FIGURES.items() if key in row)
        for name, row in report["methods"].items()
    ]
    print(json.dumps(report) if as_json else "\n".join(lines))


@app.command()
def benchmark(
    source: Source,
    gallery: Gallery = None,
    method: Methods = _ALL_METHODS,
    limit: Annotated[int, Option(help="Photos to time.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Time warm queries, from file to result, beside a plain ResNet-50 pass."""
    from corr_demo.gallery.sources import list_photos, spread_sample
    from corr_demo.study.benchmark import time_queries

    photos = [photo.path for photo in spread_sample(list_photos(source, "test"), limit)]
    report = time_queries(_load(gallery), photos, methods_named(method))
    lines = [
        f"{name}: {row['ms']} ms, {row['passes']} passes of {row['pass_ms']} ms"
        for name, row in report["methods"].items()
    ]
    print(json.dumps(report) if as_json else "\n".join([f"{report['device']}, {report['precision']}", *lines]))


@app.command()
def train_matcher(
    pascal: Annotated[Path, Argument(help="PF-PASCAL's folder.")],
    cub: Cub,
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
    sharing: Annotated[str, Option(help="How kernel taps share weights: psi, iso or full.")] = "psi",
    voting: Annotated[bool, Option(help="--no-voting shrinks the Hough kernels to one tap.")] = True,
    steps: Annotated[int, Option(min=50, help="Batches of 16 pairs.")] = 5000,
) -> None:
    """Train a matcher like the bundled one, on PF-PASCAL's and CUB's training keypoints."""
    from corr_demo.matching.sharing import SHARINGS
    from corr_demo.study.training import train_to_file

    train_to_file(pascal, cub, out, choose("sharing", sharing, SHARINGS), voting=voting, steps=steps)
    print(f"Wrote {out}")


@app.command()
def faithfulness(
    cub: Cub,
    gallery: Gallery = None,
    method: PatchMethod = "emd",
    limit: Annotated[int, Option(help="Test photos to blank.")] = 400,
) -> None:
    """Measure the winner's confidence with its boxes blanked, and with as many random cells on the bird blanked."""
    from corr_demo.study.faithfulness import blanking_drops

    for name, percent in blanking_drops(cub, _load(gallery), method_named(method), limit).items():
        print(f"{name}: {percent:.1f}% confidence")


@app.command()
def two_birds(
    cub: Cub,
    gallery: Gallery = None,
    method: PatchMethod = "emd",
    limit: Annotated[int, Option(min=1, help="Pictures to paste, each of two test photos.")] = 50,
) -> None:
    """Measure how often a focus on one of two birds, side by side, names that one."""
    from corr_demo.study.two_birds import focus_accuracy

    for way, row in focus_accuracy(cub, _load(gallery), method, limit).items():
        print(f"{way}: {row.birds:.0f}% of birds named, both in {row.pictures:.0f}% of pictures, {row.ms:.0f} ms")


@app.command()
def pck(
    folder: Annotated[Path, Argument(help="PF-PASCAL's folder, or CUB's with a --gallery built from it.")],
    matcher: MatcherFile = None,
    gallery: Gallery = None,
) -> None:
    """Measure a matcher, and plain nearest-neighbour matching, on annotated keypoints."""
    from corr_demo.study.pck import matcher_pck

    for name, scores in matcher_pck(folder, matcher, gallery).items():
        print(f"{name}: PCK", ", ".join(f"{percent:.1f} at {tolerance}" for tolerance, percent in scores.items()))


def _load(gallery: str | None) -> "Explainer":
    from corr_demo.explainer import Explainer

    return Explainer.load(gallery)


def _points(option: str, values: list[str] | None) -> list[tuple[float, float]]:
    """From "120,80", or several such in one value, with or without brackets."""
    points: list[tuple[float, float]] = []
    for value in values or []:
        try:
            numbers = list(map(float, re.split(r"[\s,;()\[\]]+", value.strip(" ;()[]"))))
            points += zip(numbers[::2], numbers[1::2], strict=True)
        except ValueError as error:
            raise CorrDemoError(f"{option} takes X,Y in pixels, such as 120,80, not {value!r}") from error
    return points


def _check_figure(figure: Path | None, heat_map: bool, photos: list[Path]) -> None:
    if heat_map and not figure:
        raise CorrDemoError("--heat-map is drawn in a figure; add --figure FILE")
    if figure and figure.resolve() in (photo.resolve() for photo in photos):
        raise CorrDemoError(f"--figure would overwrite the photo {figure}")


def _with_options(settings: "Settings", context: typer.Context) -> "Settings":
    """Apply a command's options for the settings, which are named as the fields are."""
    return settings.replace(**{field.name: context.params[field.name] for field in fields(settings)})


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one line on standard error."""
    try:
        sys.exit(app(arguments or sys.argv[1:] or ["--help"], prog_name="corr-demo", standalone_mode=False))
    except CorrDemoError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {first_line(error)}" if error.filename else first_line(error))
    except typer.TyperException as error:
        sys.exit(error.format_message())
