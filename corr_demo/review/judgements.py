"""Reads and writes CSV files of people's answers to "is the AI right?", and reads the AI's own results."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from corr_demo.common.outputs import check_output
from corr_demo.common.spelling import label_spelling
from corr_demo.datasets.spreadsheets import as_text, read_records, write_csv
from corr_demo.errors import CorrDemoError

_FLAGS = dict.fromkeys(("1", "yes", "y", "true"), True) | dict.fromkeys(("0", "no", "n", "false"), False)


class Judgement(NamedTuple):
    participant: str
    method: str  # the view that they saw
    image: str
    ai_confidence: float
    ai_correct: bool | None  # None for an unlabelled photo
    accepted: bool
    seconds: float | None = None
    sha256: str = ""  # the hash of the photo's file, which tells apart photos with the same name
    batch: str = ""  # the source that the photo came with
    ai_label: str = ""  # the class that was judged


class Prediction(NamedTuple):
    """The fields of a per-photo result that the team table needs."""

    method: str
    image: str
    confidence: float
    correct: bool | None
    sha256: str = ""
    unfamiliar: bool | None = None


def write_judgements(judgements: Sequence[Judgement], path: Path, *, seconds: bool, labels: bool = False) -> None:
    """Write the answers as CSV. An existing file is replaced only if it is an earlier export of these answers."""
    check_output(path, "export")
    if path.is_file() and not _is_export_of(judgements, path):
        raise CorrDemoError(f"{path} exists and holds something else than these answers; choose another --out")
    columns = [name for name in Judgement._fields if {"seconds": seconds, "ai_label": labels}.get(name, True)]
    rows = ([getattr(each, name) for name in columns] for each in judgements)
    write_csv(
        path, "export", columns, ([int(cell) if isinstance(cell, bool) else cell for cell in row] for row in rows)
    )


def _is_export_of(judgements: Sequence[Judgement], path: Path) -> bool:
    ours = {(as_text(each.participant), each.method, each.sha256) for each in judgements}
    columns = ("participant", "method", "sha256")
    try:
        return all(tuple(map(record.get, columns)) in ours for record in read_records(path, columns).values())
    except CorrDemoError:
        return not path.stat().st_size


def read_judgements(path: Path) -> list[Judgement]:
    """Read answers from a CSV file. If a person judged one photo under several names, the last answer counts."""
    readers: dict[str, Callable[[str], Any]] = {
        "participant": str,
        "method": _name,
        "image": _name,
        "ai_confidence": _confidence,
        "ai_correct": _flag_or_blank,
        "accepted": _flag,
    }
    rows = (Judgement(**cells) for cells in _read(path, readers, optional={"seconds": _seconds, "sha256": str}))
    once = {(label_spelling(row.participant), row.method, row.sha256 or at): row for at, row in enumerate(rows)}
    return list(once.values())


def read_predictions(paths: Sequence[Path]) -> list[Prediction]:
    """Read per-photo results from CSV files. If a photo appears under several names, the last result counts."""
    readers: dict[str, Callable[[str], Any]] = {
        "method": _name,
        "image": _name,
        "confidence": _confidence,
        "correct": _flag_or_blank,
    }
    predictions: dict[tuple[str, str], Prediction] = {}
    hashes: dict[tuple[str, str], set[str]] = defaultdict(set)
    for path in paths:
        for cells in _read(path, readers, optional={"sha256": str, "unfamiliar": _flag_or_blank}):
            row = Prediction(**cells)
            # Only their hashes can show that two rows with one name are of two photos.
            if (earlier := hashes[row.method, row.image]) and (not row.sha256 or earlier & {row.sha256, ""}):
                raise CorrDemoError(f"{path} gives a second {row.method} result for {row.image}; pass each only once")
            earlier.add(row.sha256)
            predictions[row.method, row.sha256 or row.image] = row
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
    """Parse a number from 0 to `most`, or a percentage. These values are small, so a comma is a decimal mark."""
    try:
        value = float(cell.replace(",", ".").removesuffix("%")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= most:
        raise ValueError(expected)
    return round(value, 12)  # otherwise 55% would fall just off the threshold 0.55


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
