"""Commands that measure speed, boxes and matchers."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from corr_demo.classify.methods import method_named, methods_named
from corr_demo.cli.options import (
    ALL_METHODS,
    AsJson,
    Cub,
    Gallery,
    Limit,
    MatcherFile,
    Methods,
    PatchMethod,
    Source,
    load,
)
from corr_demo.errors import choose


def benchmark(
    source: Source,
    gallery: Gallery = None,
    method: Methods = ALL_METHODS,
    limit: Annotated[int, Option(help="Photos to time.")] = 50,
    part: Annotated[
        str,
        Option(
            help="With commas: queries, python, sizes, references, commands, api, browser, build and edits, "
            "which make up all; and the slow growth, vectors and crowd."
        ),
    ] = "queries",
    as_json: AsJson = False,
) -> None:
    """Time queries, or every feature through each interface, beside a plain ResNet-50 pass."""
    from corr_demo.research.benchmark import describe, parts_named, run_parts

    parts, methods, explainer = parts_named(part), methods_named(method), load(gallery)
    report: dict[str, Any] = dict(describe(explainer.gallery.encoder.runtime))
    lines = sys.stderr if as_json else sys.stdout
    print(", ".join(report.values()), file=lines)
    for each, name, figures in run_parts(source, explainer, parts, methods, limit):
        report.setdefault("methods" if each == "queries" else each, {})[name] = figures
        values = (f"{value} {unit.replace('_', ' ')}" for unit, value in figures.items())
        print(f"{each}: {name}: {', '.join(values)}", file=lines, flush=True)
    if as_json:
        print(json.dumps(report))


def train_matcher(
    pascal: Annotated[Path, Argument(help="PF-PASCAL's folder.")],
    cub: Cub,
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
    sharing: Annotated[str, Option(help="How kernel taps share weights: psi, iso or full.")] = "psi",
    voting: Annotated[bool, Option(help="--no-voting shrinks the Hough kernels to one tap.")] = True,
    steps: Annotated[int, Option(min=50, help="Batches of 16 pairs.")] = 5000,
) -> None:
    """Train a matcher like the bundled one, on PF-PASCAL's and CUB's training keypoints."""
    from corr_demo.models.matching.sharing import SHARINGS
    from corr_demo.research.training import train_to_file

    train_to_file(pascal, cub, out, choose("sharing", sharing, SHARINGS), voting=voting, steps=steps)
    print(f"Wrote {out}")


def embed_background(
    folder: Annotated[Path, Argument(help="A few hundred photos of all kinds of thing.")],
    out: Annotated[Path, Option(help="The .safetensors file to write.")],
) -> None:
    """Make background vectors like the bundled ones, against which a gallery learns what it is not about."""
    from corr_demo.research.background import write_background

    write_background(folder, out)
    print(f"Wrote {out}")


def survey(
    sources: Annotated[list[Path], Argument(help="Folders that each hold a train and a test split.")],
    out: Annotated[Path, Option(help="The folder for their galleries and results.")],
    method: Methods = f"linear,{ALL_METHODS}",
    limit: Limit = None,
    masks: Annotated[Path | None, Option(help="CLASS/PHOTO.png files, white where a box should be.")] = None,
    stamp: Annotated[bool, Option("--stamp", help="Also plant a stamp on one class, and look for its box.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build and test a gallery for each of several sets, and print one table."""
    from corr_demo.research import survey as surveying

    rows = surveying.survey(sources, out, methods_named(method), limit=limit, masks=masks, stamp=stamp)
    print(json.dumps(rows) if as_json else surveying.as_table(rows))


def strangers(
    source: Source,
    gallery: Gallery = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Refit the gallery, in memory, without it. Repeat for more.")
    ] = None,
    leave_out_every: Annotated[int | None, Option(min=2, help="The same for every so many classes.")] = None,
    method: Annotated[str, Option(help="knn, emd or chm.")] = "emd",
    limit: Limit = None,
) -> None:
    """Measure how well test photos of classes that the gallery lacks are told from those of its own."""
    from corr_demo.research.strangers import stranger_figures, without_classes

    method, explainer = method_named(method), without_classes(load(gallery), leave_out or (), leave_out_every)
    for name, figure in stranger_figures(source, explainer, method, limit).items():
        print(f"{name}: {figure}")


Seeds = Annotated[int, Option(min=1, help="How many times to repeat it, with other photos.")]


def learn_class(
    source: Source,
    label: Annotated[str, Argument(metavar="CLASS", help="The class to leave out, and then to teach.")],
    gallery: Gallery = None,
    photos: Annotated[int, Option(min=1, help="How many of its gallery photos to add.")] = 5,
    seeds: Seeds = 5,
) -> None:
    """Measure how well a few added photos teach a new class, at once and after the refit."""
    from corr_demo.research.teaching import new_class_figures

    _print_rows({source: new_class_figures(source, load(gallery), label, photos, seeds)})


def learn_edits(
    source: Source, gallery: Gallery = None, edits: Annotated[int, Option(min=1)] = 200, seeds: Seeds = 1
) -> None:
    """Measure a gallery that was mended by single edits, against a fresh build."""
    from corr_demo.research.teaching import edit_figures

    _print_rows({source: edit_figures(source, load(gallery), edits, seeds)})


def learn_pile(
    sources: Annotated[list[str], Argument(help="Sources that each have a train and a test split.")],
    chosen: Annotated[int, Option(help="Labels in the order that `label` asks in.")] = 140,
    random: Annotated[int, Option(help="Labels in a random order.")] = 200,
    seeds: Seeds = 3,
) -> None:
    """Measure the order in which `label` asks, against a random one."""
    from corr_demo.research.teaching import pile_figures

    _print_rows({source: pile_figures(source, chosen, random, seeds) for source in sources})


def _print_rows(runs: Mapping[str, Iterable[dict[str, float]]]) -> None:
    """Print each seed's top-1 figures as they come, each source's mean, and the mean of several sources."""
    from corr_demo.research.teaching import mean_row

    def printed(name: str, row: dict[str, float]) -> dict[str, float]:
        print(f"{name}: {'; '.join(f'{figure} {value:.1f}' for figure, value in row.items())}", flush=True)
        return row

    means = [
        printed(f"{source}, mean", mean_row([printed(f"seed {seed}", row) for seed, row in enumerate(rows)]))
        for source, rows in runs.items()
    ]
    if len(means) > 1:
        printed("mean of the sources", mean_row(means))


def faithfulness(
    cub: Cub,
    gallery: Gallery = None,
    method: PatchMethod = "emd",
    limit: Annotated[int, Option(help="Test photos to blank.")] = 400,
) -> None:
    """Measure the winner's confidence with its boxes blanked, and with as many random cells on the bird blanked."""
    from corr_demo.research.faithfulness import blanking_drops

    for name, percent in blanking_drops(cub, load(gallery), method_named(method), limit).items():
        print(f"{name}: {percent:.1f}% confidence")


def two_birds(
    cub: Cub,
    gallery: Gallery = None,
    method: PatchMethod = "emd",
    limit: Annotated[int, Option(min=1, help="Pictures to paste, each of two test photos.")] = 50,
) -> None:
    """Measure how often a focus on one of two birds, side by side, names that one."""
    from corr_demo.research.two_birds import focus_accuracy

    for way, row in focus_accuracy(cub, load(gallery), method, limit).items():
        print(f"{way}: {row.birds:.0f}% of birds named, both in {row.pictures:.0f}% of pictures, {row.ms:.0f} ms")


def pck(
    folder: Annotated[Path, Argument(help="PF-PASCAL's folder, or CUB's with a --gallery built from it.")],
    matcher: MatcherFile = None,
    gallery: Gallery = None,
) -> None:
    """Measure a matcher, and plain nearest-neighbour matching, on annotated keypoints."""
    from corr_demo.research.pck import matcher_pck

    for name, scores in matcher_pck(folder, matcher, gallery).items():
        print(f"{name}: PCK", ", ".join(f"{percent:.1f} at {tolerance}" for tolerance, percent in scores.items()))
