"""Measures top-1 accuracy over grids of settings (Tables A1 and A3, and appendix J)."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.settings import Settings
from corr_demo.errors import CorrDemoError, choose
from corr_demo.evaluation.analyses import accuracy
from corr_demo.evaluation.experiment import Experiment
from corr_demo.evaluation.report import write_sweep
from corr_demo.evaluation.variants import Variant
from corr_demo.research.chm_variants import ChmVariant, KeypointVariant, SharedMatches

_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.7, 0.8)
_NS, _KS = (10, 20, 50, 100), (1, 5, 10, 20, 50)

Grid = dict[tuple[str, str], Variant]
"""A table's variants, by row and column."""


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
    """Run the sweeps named in `over`, and return {"sweeps": {name: {row: {column: {"top1": percent, ...}}}}, ...}."""
    shared = cache(partial(SharedMatches, experiment.explainer))
    makers = {
        "emd": lambda: _emd_variants(experiment.settings),
        "threshold": lambda: _thresholds(experiment, shared(), matchers, thresholds or _THRESHOLDS),
        "n-k": lambda: _sizes(experiment, shared, methods, ns, ks),
        "keypoints": lambda: _keypoints(experiment, shared()),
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


def _cell(
    row: str, column: str, method: str, settings: Settings, matches: SharedMatches | None = None
) -> tuple[tuple[str, str], Variant]:
    name = f"{row}, {column}"
    return (row, column), ChmVariant(name, method, settings, matches) if matches else Variant(name, method, settings)


def _emd_variants(settings: Settings) -> Grid:
    return dict(
        _cell(f"EMD, {weights} weights", column, "emd", settings.replace(emd_weights=weights, emd_pairs=pairs))
        for weights in ("cc", "uniform")
        for pairs, column in (("top", f"{settings.boxes} pairs"), ("all", "all pairs"))
    )


def _thresholds(experiment: Experiment, own: SharedMatches, files: Sequence[Path], thresholds: Sequence[float]) -> Grid:
    matchers = {own.matcher.name: own}
    for file in files:
        other = SharedMatches(experiment.explainer, file.expanduser())
        matchers[f"{other.matcher.name} ({file})"] = other
    return dict(
        _cell(f"CHM, {name}", f"T = {value:g}", "chm", experiment.settings.replace(threshold=value), matcher)
        for name, matcher in matchers.items()
        for value in thresholds
    )


def _sizes(
    experiment: Experiment,
    own: Callable[[], SharedMatches],
    methods: Sequence[str],
    ns: Sequence[int],
    ks: Sequence[int],
) -> Grid:
    if "linear" in methods:
        raise CorrDemoError("The linear baseline has no N or k to sweep; use knn, emd or chm")
    ns, ks = ns or sorted({min(n, experiment.explainer.photos) for n in _NS}), ks or _KS
    if min(ks) > max(ns):
        raise CorrDemoError(f"k ({min(ks)}) cannot exceed n ({max(ns)}), since only candidates vote")
    return dict(
        _cell(
            f"{METHOD_NAMES[method]}, N = {n}",
            f"k = {k}",
            method,
            experiment.settings.replace(n=n, k=k),
            own() if method == "chm" else None,
        )
        for method in methods
        for n in ([max(ns)] if method == "knn" else ns)  # kNN's voters are the same for any N
        for k in ks
        if k <= n
    )


def _keypoints(experiment: Experiment, own: SharedMatches) -> Grid:
    if not experiment.run.birds:
        raise CorrDemoError("CHM-Corr+ needs CUB's keypoints: name its unpacked folder, with parts/part_locs.txt")
    plus = KeypointVariant("CHM-Corr+, top-1", "chm", experiment.settings, own, experiment.run.birds)
    return dict([_cell("CHM-Corr", "top-1", "chm", experiment.settings, own), (("CHM-Corr+", "top-1"), plus)])
