"""The commands that classify or compare photos."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from corr_demo.cli.options import (
    AsJson,
    FigureFile,
    Focus,
    Gallery,
    HeatMap,
    PatchMethod,
    load,
    points_from,
    takes_settings,
)
from corr_demo.errors import CorrDemoError, DamagedGalleryError
from corr_demo.render.views import DEFAULT_VIEW, VIEWS, view_named

if TYPE_CHECKING:
    from corr_demo.render.figure import Drawing


@takes_settings()
def explain(
    photos: Annotated[list[Path], Argument(help="The photos to classify, or folders of them.")],
    gallery: Gallery = None,
    view: Annotated[str, Option(help=f"{', '.join(VIEWS)}, in any letter case.")] = DEFAULT_VIEW,
    as_json: AsJson = False,
    out: Annotated[Path | None, Option(help="Write the results to this .jsonl, .csv or .html file.")] = None,
    figure: FigureFile = None,
    heat_map: HeatMap = False,
    paper_layout: Annotated[bool, Option("--paper-layout", help="Draw the figure as the paper does.")] = False,
    focus: Focus = None,
    why_not: Annotated[str | None, Option(metavar="CLASS", help="Show this class's best matches too.")] = None,
    **changes: Any,
) -> None:
    """Classify photos and say why."""
    from tqdm import tqdm

    from corr_demo.classify.familiarity.shift import is_shifted
    from corr_demo.common.spelling import some_names
    from corr_demo.datasets.files import photo_files
    from corr_demo.datasets.names import as_shown
    from corr_demo.render.batches import json_line, writer_for
    from corr_demo.render.layout import Layout, lay_out
    from corr_demo.render.overview import overview
    from corr_demo.render.terminal import summarise
    from corr_demo.render.text import SHIFTED

    answered: list[tuple[str, float]] = []

    def notice() -> str:
        return SHIFTED if is_shifted(explainer.classifier.fitted.usual_familiarity, answered) else ""

    def about() -> dict[str, str]:
        return {"gallery": explainer.name, "source": as_shown(some_names(list(map(str, photos)))), "notice": notice()}

    shown, points, write = view_named(view), points_from("--focus", focus), writer_for(out, about) if out else None
    files = photo_files(photos)
    if out and as_json:
        raise CorrDemoError("--json prints the results and --out writes them; choose one, such as --out answers.jsonl")
    if figure and len(files) > 1:
        raise CorrDemoError(f"--figure draws one photo, and {len(files)} were given")
    if paper_layout and not figure:
        raise CorrDemoError("--paper-layout is for a figure; add --figure FILE")
    is_report = out is not None and out.suffix.lower() == ".html"  # an HTML report can show heat maps too
    _check_figure(figure, heat_map and not is_report, files)
    explainer = load(gallery)
    settings = explainer.settings.replace(**changes)
    explainer.check(settings)  # report bad settings once, not for each photo
    rival = None if why_not is None else explainer.gallery.class_named(why_not)
    shows_change = points and (figure or is_report or not (as_json or out))  # JSON and CSV omit a focus's effect
    failures = []

    def answer(path: Path) -> Layout | str:
        query = None
        try:
            query = explainer.embed(path, methods=[shown.method])
            result = explainer.explain(query, shown.method, focus=points, settings=settings)
        except DamagedGalleryError:
            raise  # the gallery is at fault, not this photo
        except CorrDemoError as error:
            failures.append(as_shown(f"{path}: {error}" if query else str(error)))
            tqdm.write(failures[-1], file=sys.stderr)
            return failures[-1]
        answered.append((result.label, result.familiarity))
        automatic = explainer.explain(query, shown.method, settings=settings) if shows_change else None
        if rival is not None:
            result = explainer.why_not(query, result, rival)
        layout = lay_out(
            result,
            shown,
            heat=heat_map,
            automatic=automatic,
            credits=explainer.credits if figure or is_report else None,
        )
        if figure:
            _draw(layout if paper_layout else overview(layout), figure)
        return layout

    def answers() -> Iterator[tuple[str, Layout | str]]:
        yield from ((as_shown(str(path)), answer(path)) for path in files)
        if out and out.exists() and 2 * len(failures) > len(files):
            raise CorrDemoError(f"Most photos could not be answered, so {out} stays as it was")

    if out and write:
        write(tqdm(answers(), "Explaining", len(files), unit="photo"), out)
        print(f"Wrote {out}: {len(files) - len(failures)} answered" + (f", {len(failures)} failed" if failures else ""))
    else:
        for name, layout in answers():
            if isinstance(layout, Layout) and as_json:  # a line names its photo only if a folder was given
                print(json.dumps(layout.to_dict()) if files == photos else json_line(name, layout), flush=True)
            elif isinstance(layout, Layout):
                print(f"{name}: {summarise(layout)}", flush=True)
    if words := notice():
        print(words, file=sys.stderr)
    if failures:
        raise typer.Exit(1)


@takes_settings("boxes")
def compare(
    first: Annotated[Path, Argument(help="The photo that gets the boxes.")],
    second: Annotated[Path, Argument(help="The photo to find their partners in.")],
    gallery: Gallery = None,
    method: PatchMethod = "emd",
    point: Annotated[
        list[str] | None, Option(metavar="X,Y", help="Say where this point of the first lands. Repeat for more.")
    ] = None,
    focus: Focus = None,
    as_json: AsJson = False,
    figure: FigureFile = None,
    heat_map: HeatMap = False,
    **changes: Any,
) -> None:
    """Find the corresponding patches of any two photos."""
    from corr_demo.images.photos import open_photo
    from corr_demo.render.layout import lay_out_pair
    from corr_demo.render.terminal import summarise_comparison

    points, chosen = points_from("--point", point), points_from("--focus", focus)
    _check_figure(figure, heat_map, [first, second])
    photos, explainer = (open_photo(first), open_photo(second)), load(gallery)
    result = explainer.compare(*photos, method, focus=chosen, settings=explainer.settings.replace(**changes))
    landed = explainer.transfer(*photos, points).tolist()
    layout = lay_out_pair(
        result, [(start, (x, y)) for start, (x, y) in zip(points, landed, strict=True)], heat=heat_map
    )
    print(json.dumps(layout.to_dict()) if as_json else summarise_comparison(result, layout.landings))
    if figure:
        _draw(layout, figure)


def _check_figure(figure: Path | None, heat_map: bool, photos: list[Path]) -> None:
    from corr_demo.common.outputs import check_output

    if heat_map and not figure:
        raise CorrDemoError("--heat-map is drawn in a figure; add --figure FILE")
    if figure and figure.resolve() in (photo.resolve() for photo in photos):
        raise CorrDemoError(f"--figure would overwrite the photo {figure}")
    if figure:
        check_output(figure, "figure")


def _draw(drawing: "Drawing", figure: Path) -> None:
    from corr_demo.render.figure import save_figure  # matplotlib would slow every other run

    save_figure(drawing, figure)
