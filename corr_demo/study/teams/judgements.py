"""People's answers to "is the AI right?", and their CSV."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from corr_demo.errors import CorrDemoError
from corr_demo.spreadsheets import as_text, read_records, readings, write_csv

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


def write_judgements(judgements: Sequence[Judgement], path: Path, *, seconds: bool) -> None:
    """It replaces only an earlier export of the same answers."""
    if path.is_file():
        ours = {tuple(str(as_text("" if cell is None else cell)) for cell in each[:-1]) for each in judgements}
        header, *rows = readings(path.read_text("utf-8-sig", errors="replace"))[0].values() or [[]]
        if tuple(header) not in (Judgement._fields, Judgement._fields[:-1]) or any(
            tuple(row[:6]) not in ours for row in rows
        ):
            raise CorrDemoError(f"{path} exists and holds something else than these answers; choose another --out")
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


def read_predictions(paths: Sequence[Path]) -> list[Prediction]:
    readers: dict[str, Callable[[str], Any]] = {
        "method": _name,
        "image": _name,
        "confidence": _confidence,
        "correct": _flag_or_blank,
    }
    predictions: dict[tuple[str, str], Prediction] = {}
    for path in paths:
        for row in (Prediction(**cells) for cells in _read(path, readers, optional={})):
            if predictions.setdefault((row.method, row.image), row) is not row:
                raise CorrDemoError(f"{path} gives a second {row.method} result for {row.image}; pass each only once")
    return list(predictions.values())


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
