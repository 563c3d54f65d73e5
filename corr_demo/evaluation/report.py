"""Presents the figures of `evaluate` and `sweep` as sentences, tables and HTML reports."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.common.outputs import write_output
from corr_demo.evaluation.figures import Figures
from corr_demo.render import html
from corr_demo.render.layout import Layout
from corr_demo.render.tables import Table, as_lines
from corr_demo.render.text import SHIFTED, counted, readable
from corr_demo.results import Explanation

_FIGURES = {
    "top1_boxes_alone": "by boxes alone",
    "ece": "calibration error",
    "unfamiliar": "unfamiliar",
    "same_part": "same part",
}
_SWEEPS = {
    "emd": "EMD’s weights and pairs (Table A1)",
    "threshold": "CHM’s threshold (Table A3)",
    "n-k": "Candidates and voters",
    "keypoints": "CHM on CUB’s keypoints (appendix J)",
}
_DIVERSITY = {"ms-ssim": "MS-SSIM (lower is more diverse)", "lpips": "LPIPS (higher is more diverse)"}
_ROWS_IN_A_TERMINAL = 6


class Case(NamedTuple):
    """A test photo that a report draws."""

    image: str
    truths: tuple[str, ...]
    answers: Sequence[Explanation]
    layouts: Sequence[Layout]  # only for the answers that have neighbours


def evaluation_lines(report: Figures) -> str:
    lines = [
        f"{name}: {row['top1']:.1f}% top-1 on {row['n']} photos"
        + "".join(f", {words} {row[key]:.1f}%" for key, words in _FIGURES.items() if key in row)
        + f"; 95% interval {_interval(row)}"
        for name, row in report["methods"].items()
    ]
    return "\n".join([*lines, *_conditions(report), "", as_lines(_evaluation_tables(report), _ROWS_IN_A_TERMINAL)])


def sweep_lines(report: Figures) -> str:
    return "\n".join([as_lines(_sweep_tables(report)), "", *_conditions(report)])


def write_evaluation(report: Figures, disagreements: Sequence[Case], mistakes: Sequence[Case], path: Path) -> None:
    from corr_demo.evaluation.plots import evaluation_plots  # matplotlib would slow a run that draws nothing

    methods = report["methods"]
    keys = [key for key in _FIGURES if any(key in row for row in methods.values())]
    accuracy = Table(
        "Accuracy (%)",
        ["Method", "Top-1", "95% interval", *(_FIGURES[key].capitalize() for key in keys)],
        [[METHOD_NAMES[name], row["top1"], _interval(row), *map(row.get, keys)] for name, row in methods.items()],
    )
    photos = next(iter(methods.values()))["n"]
    _write(
        path,
        f"Evaluation on {counted(photos, 'photo')}",
        report,
        [accuracy, *_evaluation_tables(report)],
        plots=evaluation_plots(methods),
        disagreements=disagreements,
        mistakes=mistakes,
    )


def write_sweep(report: Figures, path: Path) -> None:
    _write(path, "Top-1 over settings", report, _sweep_tables(report), plots={}, disagreements=[], mistakes=[])


def _write(path: Path, title: str, report: Figures, tables: list[Table], **more: object) -> None:
    pairs = [list(each.values()) for each in report["duplicates"]]
    tables = [*tables, Table("Test photos that are in the gallery", ["Test photo", "Gallery photo"], pairs, names=2)]
    values = {"heading": title, "report": report, "conditions": _conditions(report), "tables": tables}
    values |= {"gallery": report["gallery"], "source": report["source"], "skipped": report["skipped_photos"]}
    write_output(path, "report", html.render("findings", album=html.Album(), **values, **more).encode())


def _interval(row: Figures) -> str:
    return "{:.1f} to {:.1f}".format(*row["top1_interval"])


def _spread(mean: float, deviation: float | None) -> str:
    return f"{mean:.1f}" if deviation is None else f"{mean:.1f} ± {deviation:.1f}"


def _conditions(report: Figures) -> list[str]:
    """Return sentences with what a reader must know before comparing these figures with others."""
    tested, possible, duplicates = report["tested_classes"], report["possible_classes"], len(report["duplicates"])
    fate = "Left out" if report["without_duplicates"] else "Counted, unless you pass --without-duplicates"
    sentences = {
        SHIFTED: report.get("shifted"),
        f"Gaussian blur of severity {report['blur']} was added.": report["blur"],
        f"Gaussian noise of severity {report['noise']} was added.": report["noise"],
        f"The test set has {tested} of the gallery’s {possible} classes; --tested-classes answers with only those.": (
            tested < possible
        ),
        f"{fate}: {counted(duplicates, 'duplicate')} of gallery photos.": duplicates,
        f"Left out: {counted(report['unlabelled'], 'photo')} with no right label in the gallery.": report["unlabelled"],
        f"Skipped: {counted(report['skipped'], 'unreadable photo')}.": report["skipped"],
        "The linear layer is the network’s own, for ImageNet.": report.get("linear") == "network",
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _evaluation_tables(report: Figures) -> list[Table]:
    methods = report["methods"]
    names, first = [METHOD_NAMES[name] for name in methods], next(iter(methods.values()))
    timed = {"Decoding and networks": report["network_seconds_per_1000"]} | {
        f"+ {METHOD_NAMES[name]}": row["seconds_per_1000"] for name, row in methods.items()
    }
    classes: list[list[Any]] = [
        [readable(label), own["n"], *(row["classes"][label]["top1"] for row in methods.values())]
        for label, own in first["classes"].items()
    ]
    return [
        Table(
            "Paired tests (McNemar’s)",
            ["A", "B", "Only A right", "Only B right", "p"],
            [
                [
                    *(METHOD_NAMES[each[key]] for key in ("first", "second")),
                    each["only_first"],
                    each["only_second"],
                    f"{each['p']:.2g}",
                ]
                for each in report["paired"]
            ],
            names=2,
        ),
        Table(
            "Right / wrong answers by difficulty (Table A5)",
            ["Method", *map(str.capitalize, first["difficulty"])],
            [
                [name, *("{right} / {wrong}".format(**counts) for counts in row["difficulty"].values())]
                for name, row in zip(names, methods.values(), strict=True)
            ],
        ),
        Table(
            "Seconds for 1,000 queries (Table A4)",
            ["Step", "Seconds"],
            [[step, _spread(**seconds)] for step, seconds in timed.items()],
        ),
        *(
            Table(
                f"Neighbours’ {_DIVERSITY[measure]}",
                ["Method", "Right answers", "Wrong answers"],
                [
                    [METHOD_NAMES[name], *(None if value is None else f"{value:.3f}" for value in means.values())]
                    for name, means in by_method.items()
                ],
            )
            for measure, by_method in report["diversity"].items()
        ),
        Table(
            "Top-1 by class, worst first (%)",
            ["Class", "Photos", *names],
            sorted(classes, key=lambda row: sum(row[2:])),
        ),
        Table("Confused classes (photos)", ["Class", "Taken for", *names], _confusions(methods), names=2),
    ]


def _confusions(methods: Figures) -> list[list[Any]]:
    counts: dict[tuple[str, str], dict[str, int]] = defaultdict(lambda: dict.fromkeys(methods, 0))
    for name, row in methods.items():
        for each in row["confusions"]:
            counts[each["truth"], each["label"]][name] = each["n"]
    rows: list[list[Any]] = [[*map(readable, pair), *by_method.values()] for pair, by_method in counts.items()]
    return sorted(rows, key=lambda row: -sum(row[2:]))


def _sweep_tables(report: Figures) -> list[Table]:
    tables = []
    for name, grid in report["sweeps"].items():
        columns = list(dict.fromkeys(column for row in grid.values() for column in row))
        cells = [cell for row in grid.values() for cell in row.values()]
        margin = max(abs(end - cell["top1"]) for cell in cells for end in cell["top1_interval"])
        rows = [[label, *(row.get(column, {}).get("top1") for column in columns)] for label, row in grid.items()]
        note = f"Top-1 in percent on {counted(cells[0]['n'], 'photo')}; every 95% interval is within ± {margin:.1f}."
        tables.append(Table(_SWEEPS[name], ["", *columns], rows, note))
    return tables
