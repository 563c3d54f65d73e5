"""The commands that run the paper's experiments on a test set."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from corr_demo.classify.methods import methods_named
from corr_demo.cli.options import ALL_METHODS, AsJson, Gallery, Limit, Source, load, takes_settings
from corr_demo.errors import CorrDemoError

_TEST_SET = "The test set"
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Write per-photo results and a report here. The same command then resumes.")
]
Labels = Annotated[
    Path | None,
    Option(help="Several right labels for a photo: ReaL's real.json, or your own.", rich_help_panel=_TEST_SET),
]
TestedClasses = Annotated[
    bool, Option("--tested-classes", help="Answer only with the test set's classes.", rich_help_panel=_TEST_SET)
]
WithoutDuplicates = Annotated[
    bool, Option("--without-duplicates", help="Leave out copies of gallery photos.", rich_help_panel=_TEST_SET)
]
Noise = Annotated[int, Option(help="Add ImageNet-C's Gaussian noise: 1 to 5.", rich_help_panel=_TEST_SET)]
Blur = Annotated[int, Option(help="Add ImageNet-C's Gaussian blur: 1 to 5.", rich_help_panel=_TEST_SET)]


@takes_settings()
def evaluate(
    source: Source,
    gallery: Gallery = None,
    method: Annotated[str, Option(help="With commas: knn, emd, chm, and the baseline linear.")] = ALL_METHODS,
    limit: Limit = None,
    out: Out = None,
    diversity: Annotated[str | None, Option(help="Compare the neighbours by ms-ssim, lpips or ms-ssim,lpips.")] = None,
    as_json: AsJson = False,
    labels: Labels = None,
    tested_classes: TestedClasses = False,
    without_duplicates: WithoutDuplicates = False,
    noise: Noise = 0,
    blur: Blur = 0,
    **changes: Any,
) -> None:
    """Measure accuracy, calibration and speed on labelled test photos."""
    from corr_demo.evaluation.evaluate import evaluate as run_evaluation
    from corr_demo.evaluation.report import evaluation_lines

    explainer = load(gallery)
    report = run_evaluation(
        source,
        explainer,
        method=method,
        limit=limit,
        settings=explainer.settings.replace(**changes),
        out=out,
        labels=labels,
        tested_classes=tested_classes,
        without_duplicates=without_duplicates,
        noise=noise,
        blur=blur,
        diversity=diversity or (),
    )
    _show(json.dumps(report) if as_json else evaluation_lines(report), out, "results.csv and report.html")


@takes_settings("boxes", "ties", "whole_photo")
def sweep(
    source: Source,
    gallery: Gallery = None,
    over: Annotated[str, Option(help="With commas: emd, threshold, n-k, and on CUB keypoints.")] = "emd,threshold,n-k",
    matcher: Annotated[
        list[Path] | None, Option(help="For threshold: a matcher beside the gallery's. Repeat for more.")
    ] = None,
    threshold: Annotated[str | None, Option(help="For threshold, with commas. Default: Table A3's.")] = None,
    method: Annotated[str, Option(help="For n-k, with commas.")] = "knn,emd",
    n: Annotated[str | None, Option(help="For n-k, with commas. Default: 10,20,50,100.")] = None,
    k: Annotated[str | None, Option(help="For n-k, with commas. Default: 1,5,10,20,50.")] = None,
    limit: Limit = None,
    out: Out = None,
    as_json: AsJson = False,
    labels: Labels = None,
    tested_classes: TestedClasses = False,
    without_duplicates: WithoutDuplicates = False,
    **changes: Any,
) -> None:
    """Measure top-1 over EMD's variants, CHM's thresholds and matchers, N and k, or keypoints."""
    from corr_demo.evaluation.experiment import Experiment
    from corr_demo.evaluation.report import sweep_lines
    from corr_demo.research import sweeps

    thresholds, ns, ks = _numbers("--threshold", threshold, float), _numbers("--n", n, int), _numbers("--k", k, int)
    explainer = load(gallery)
    experiment = Experiment(
        "sweep",
        "sweep.html",
        source,
        explainer,
        limit=limit,
        settings=explainer.settings.replace(**changes),
        out=out,
        labels=labels,
        tested_classes=tested_classes,
        without_duplicates=without_duplicates,
    )
    report = sweeps.sweep(
        experiment, over.split(","), methods_named(method), matchers=matcher or (), thresholds=thresholds, ns=ns, ks=ks
    )
    _show(json.dumps(report) if as_json else sweep_lines(report), out, "sweep.csv and sweep.html")


def patch(
    source: Annotated[str, Argument(help="The test photos, in any form that evaluate takes.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the patched photos and patch.png.")],
    gallery: Gallery = None,
    target: Annotated[str | None, Option(metavar="CLASS", help="What it should pass for. Default: toaster.")] = None,
    steps: Annotated[int, Option(min=0, help="Batches of 4 gallery photos. 0 leaves the patch as noise.")] = 200,
    reuse: Annotated[Path | None, Option(metavar="PNG", help="Paste this patch, and train none.")] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """Train an adversarial patch against the linear baseline, and write the test set with it."""
    from corr_demo.research.patched_set import write_patched_set

    attack = write_patched_set(source, load(gallery), out, target=target, steps=steps, limit=limit, given=reuse)
    share = f" ({attack.fooled / attack.right:.1%})" if attack.right else ""
    called = f" It calls {attack.called_target} of them all {attack.target}." if attack.target else ""
    summary = (
        f"Wrote {attack.photos} photos to {out}. "
        f"The patch fools the linear layer on {attack.fooled} of the {attack.right} that it had right{share}.{called}"
    )
    print(json.dumps(asdict(attack)) if as_json else summary)


def _numbers[T](option: str, values: str | None, kind: Callable[[str], T]) -> list[T]:
    try:
        return list(dict.fromkeys(map(kind, values.split(",")))) if values else []
    except ValueError as error:
        raise CorrDemoError(f"{option} takes numbers with commas between them, not {values!r}") from error


def _show(findings: str, out: Path | None, files: str) -> None:
    print(findings)
    if out:
        print(f"Wrote {files} in {out}", file=sys.stderr)
