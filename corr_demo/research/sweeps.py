"""`sweep`: top-1 over grids of settings (Tables A1 and A3, and appendix J)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.errors import CorrDemoError, choose
from corr_demo.evaluation.analyses import accuracy
from corr_demo.evaluation.experiment import Experiment
from corr_demo.evaluation.report import write_sweep
from corr_demo.evaluation.variants import OtherMatcher, Variant
from corr_demo.recipes import Settings

_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.7, 0.8)
_NS, _KS = (10, 20, 50, 100), (1, 5, 10, 20, 50)

Grid = dict[tuple[str, str], Variant]
"""By row and column."""


def sweep(
    experiment: Experiment,
    over: Sequence[str],
    methods: Sequence[str],
    *,
    matchers: Sequence[Path] = (),
    thresholds: Sequence[float] = (),
    ns: Sequence[int] = (),
    ks: Sequence[int] = (),
) -> dict[str, Any]:
    """Returns {"sweeps": {name: {row: {column: {"top1": percent, ...}}}}, ...}."""
    makers = {
        "emd": lambda: _emd_variants(experiment.settings),
        "threshold": lambda: _thresholds(experiment, matchers, thresholds or _THRESHOLDS),
        "n-k": lambda: _sizes(experiment, methods, ns, ks),
        "keypoints": lambda: _keypoints(experiment),
    }
    grids = {name.strip().lower(): choose("sweep", name, makers)() for name in over}
    for name, options, given in (
        ("threshold", "--matcher and --threshold", [*matchers, *thresholds]),
        ("n-k", "--n and --k", [*ns, *ks]),
    ):
        if given and name not in grids:
            raise CorrDemoError(f"{options} belong to the {name} sweep; add it to --over")
    results, conditions = experiment.results([variant for grid in grids.values() for variant in grid.values()])
    report: dict[str, Any] = {"sweeps": {name: {} for name in grids}, **conditions}
    for name, grid in grids.items():
        for (row, column), variant in grid.items():
            report["sweeps"][name].setdefault(row, {})[column] = accuracy(results[variant.name])
    if experiment.report:
        write_sweep(report, experiment.report)
    return report


def _cell(row: str, column: str, method: str, settings: Settings, **more: Any) -> tuple[tuple[str, str], Variant]:
    return (row, column), Variant(f"{row}, {column}", method, settings, **more)


def _emd_variants(settings: Settings) -> Grid:
    return dict(
        _cell(f"EMD, {weights} weights", column, "emd", settings.replace(emd_weights=weights, emd_pairs=pairs))
        for weights in ("cc", "uniform")
        for pairs, column in (("top", f"{settings.boxes} pairs"), ("all", "all pairs"))
    )


def _thresholds(experiment: Experiment, files: Sequence[Path], thresholds: Sequence[float]) -> Grid:
    gallery = experiment.explainer.gallery
    matchers: dict[str, OtherMatcher | None] = {gallery.manifest.matcher_name: None}
    for file in files:
        other = OtherMatcher(file.expanduser(), gallery.photos)
        matchers[f"{other.matcher.name} ({file})"] = other
    return dict(
        _cell(f"CHM, {name}", f"T = {value:g}", "chm", experiment.settings.replace(threshold=value), matcher=matcher)
        for name, matcher in matchers.items()
        for value in thresholds
    )


def _sizes(experiment: Experiment, methods: Sequence[str], ns: Sequence[int], ks: Sequence[int]) -> Grid:
    if "linear" in methods:
        raise CorrDemoError("The linear baseline has no N or k to sweep; use knn, emd or chm")
    ns, ks = ns or sorted({min(n, experiment.explainer.photos) for n in _NS}), ks or _KS
    if min(ks) > max(ns):
        raise CorrDemoError(f"k ({min(ks)}) cannot exceed n ({max(ns)}), since only candidates vote")
    return dict(
        _cell(f"{METHOD_NAMES[method]}, N = {n}", f"k = {k}", method, experiment.settings.replace(n=n, k=k))
        for method in methods
        for n in ([max(ns)] if method == "knn" else ns)  # kNN's voters are the same for any N
        for k in ks
        if k <= n
    )


def _keypoints(experiment: Experiment) -> Grid:
    if not experiment.run.birds:
        raise CorrDemoError("CHM-Corr+ needs CUB's keypoints: name its unpacked folder, with parts/part_locs.txt")
    return dict(
        _cell(name, "top-1", "chm", experiment.settings, on_keypoints=name.endswith("+"))
        for name in ("CHM-Corr", "CHM-Corr+")
    )
