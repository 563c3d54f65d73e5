"""Computes accuracy, calibration and other statistics from the table of results."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from math import ceil
from statistics import fmean

import numpy as np
from scipy.stats import binomtest

from corr_demo.common.intervals import wilson_interval
from corr_demo.common.numbering import grouped
from corr_demo.evaluation.figures import LEVELS, Figures, difficulty, percent
from corr_demo.evaluation.table import Results, Row

_BINS = 15
_PARTS_TIMED = 5


def accuracy(rows: Sequence[Row]) -> Figures:
    """Return the top-1 accuracy, with its 95% Wilson interval and the number of photos."""
    return {
        "top1": _top1(rows),
        "top1_interval": list(wilson_interval(fmean(row.correct for row in rows), len(rows))),
        "n": len(rows),
    }


def method_figures(method: str, rows: Sequence[Row]) -> Figures:
    confidences, right = [row.confidence for row in rows], [row.correct for row in rows]
    figures = accuracy(rows) | {
        "ece": round(100 * calibration_error(confidences, right), 2),
        "familiarity": percent(row.familiarity for row in rows),
        "unfamiliar": percent(row.unfamiliar for row in rows),
        "right_or_unfamiliar": percent(row.correct or row.unfamiliar for row in rows),
    }
    if method in ("emd", "chm"):
        figures["top1_boxes_alone"] = percent(row.label_by_boxes in row.truths for row in rows)
    if any(row.same_parts for row in rows):
        figures["same_part"] = percent(chain.from_iterable(row.same_parts for row in rows))
    levels = Counter(zip(map(difficulty, confidences, right), right, strict=True))
    mistakes = Counter((row.truths[0], row.label) for row in rows if not row.correct)
    return figures | {
        "seconds_per_1000": seconds_per_1000([row.seconds for row in rows]),
        "difficulty": {level: {"right": levels[level, True], "wrong": levels[level, False]} for level in LEVELS},
        "calibration": [
            {"confidence": percent(row.confidence for row in some), "top1": _top1(some), "n": len(some)}
            for _, some in sorted(grouped(rows, lambda row: _bin(row.confidence)).items())
        ],
        "classes": {
            label: {"top1": _top1(some), "n": len(some)}
            for label, some in sorted(grouped(rows, lambda row: row.truths[0]).items())
        },
        "confusions": [
            {"truth": truth, "label": label, "n": count} for (truth, label), count in mistakes.most_common()
        ],
    }


def paired_tests(results: Results) -> list[Figures]:
    """Compare each two methods by McNemar's exact two-sided test, which counts photos that only one gets right."""
    tests = []
    for first, second in combinations(results, 2):
        both = Counter(
            (ours.correct, theirs.correct) for ours, theirs in zip(results[first], results[second], strict=True)
        )
        wins, losses = both[True, False], both[False, True]
        p = float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
        tests.append({"first": first, "second": second, "only_first": wins, "only_second": losses, "p": p})
    return tests


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy, over equal-width bins."""
    gaps = np.bincount(list(map(_bin, confidences)), weights=np.subtract(confidences, right))
    return float(np.abs(gaps).sum() / len(right))


def seconds_per_1000(seconds: Sequence[float]) -> Figures:
    """Return the mean and deviation of the time for 1,000 queries. Fifths of one run replace Table A4's five runs."""
    means = [1000 * part.mean() for part in np.array_split(seconds, min(_PARTS_TIMED, len(seconds)))]
    deviation = round(float(np.std(means)), 2) if len(set(seconds)) > 1 else None  # a batch is timed as a whole
    return {"mean": round(1000 * fmean(seconds), 2), "deviation": deviation}


def _top1(rows: Iterable[Row]) -> float | None:
    return percent(row.correct for row in rows)


def _bin(confidence: float) -> int:
    return ceil(confidence * _BINS)
