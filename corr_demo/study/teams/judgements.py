"""People's answers to "is the AI right?", and their CSV."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from corr_demo.errors import CorrDemoError
from corr_demo.spreadsheets import check_replaceable, read_records, write_csv

_FLAGS = dict.fromkeys(("1", "yes", "y", "true"), True) | dict.fromkeys(("0", "no", "n", "false"), False)


class Judgement(NamedTuple):
    participant: str
    method: str  # the view that they saw
    image: str
    ai_confidence: float
    ai_correct: bool | None  # None for an unlabelled photo
    accepted: bool
    seconds: float | None = None


class Prediction(NamedTuple):
    """What the team table needs of a per-photo result."""

    method: str
    image: str
    confidence: float
    correct: bool | None


def write_judgements(judgements: Iterable[Judgement], path: Path, *, seconds: bool) -> None:
    check_replaceable(path, "ai_confidence")
    columns = len(Judgement._fields) - (not seconds)
    write_csv(path, Judgement._fields[:columns], (each[:columns] for each in judgements))


def read_judgements(path: Path) -> list[Judgement]:
    readers: dict[str, Callable[[str], Any]] = {
        "participant": str,
        "method": _name,
        "image": _name,
        "ai_confidence": _confidence,
        "ai_correct": _flag_or_blank,
        "accepted": _flag,
    }
    return [Judgement(**cells) for cells in _read(path, readers, optional={"seconds": _seconds})]


def read_predictions(path: Path) -> list[Prediction]:
    readers: dict[str, Callable[[str], Any]] = {
        "method": _name,
        "image": _name,
        "confidence": _confidence,
        "correct": _flag_or_blank,
    }
    return [Prediction(**cells) for cells in _read(path, readers, optional={})]


def _read(
    path: Path, readers: dict[str, Callable[[str], Any]], optional: dict[str, Callable[[str], Any]]
) -> Iterator[dict[str, Any]]:
    if not (records := read_records(path, readers)):
        raise CorrDemoError(f"{path} has no rows under its header")
    for number, record in records.items():
        cells = {}
        for column, read in (readers | optional).items():
            try:
                cells[column] = read(cell := record.get(column, ""))
            except ValueError as error:
                raise CorrDemoError(
                    f"Row {number} of {path} has {cell!r} as its {column}, which must be {error}"
                ) from None
        yield cells


def _name(cell: str) -> str:
    if not cell:
        raise ValueError("filled in")
    return cell


def _number(cell: str, most: float, expected: str) -> float:
    """A decimal comma cannot be a thousands mark, in values this small."""
    try:
        value = float(cell.replace(",", ".").removesuffix("%")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= most:
        raise ValueError(expected)
    return round(value, 12)  # or 55% would fall just off the threshold 0.55


def _confidence(cell: str) -> float:
    return _number(cell, 1, "from 0 to 1, or a percentage with its % sign")


def _seconds(cell: str) -> float | None:
    return _number(cell, 1e9, "a number") if cell else None


def _flag(cell: str) -> bool:
    if (word := re.sub(r"[.,]0+$", "", cell.casefold())) not in _FLAGS:
        raise ValueError("1 or 0, or yes or no")
    return _FLAGS[word]


def _flag_or_blank(cell: str) -> bool | None:
    return None if cell.casefold() in ("", "na", "n/a", "nan", "null") else _flag(cell)
