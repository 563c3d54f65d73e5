"""Definitions that the analyses of methods and of people's answers share."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

Figures = dict[str, Any]
"""Named statistics, ready for JSON. Shares are in percent."""

LEVELS = ("easy", "medium", "hard")
THRESHOLDS = [step / 20 for step in range(21)]  # the confidence thresholds that are tried for a human-AI team
_UNSURE, _SURE = 0.35, 0.75


def percent(flags: Iterable[float]) -> float | None:
    values = list(flags)
    return round(100 * fmean(values), 2) if values else None


def difficulty(confidence: float, correct: bool) -> str:
    """Rate how hard an answer is to judge (Table A5). It is easy if confident and right, or unsure and wrong."""
    if _UNSURE <= confidence < _SURE:
        return "medium"
    return "easy" if (confidence >= _SURE) == correct else "hard"
