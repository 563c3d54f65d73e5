"""CSV as spreadsheets save it, and as they must be handed it."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from corr_demo.errors import CorrDemoError, first_line

Rows = dict[int, list[str]]
"""The rows that are not empty, by their numbers in a spreadsheet."""


def table_text(content: bytes, name: object) -> str:
    """Only Unicode, since a few names are too little to tell the older encodings apart."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise CorrDemoError(f'Cannot read {name}, whose encoding is not Unicode: save it as "CSV UTF-8"') from error


def readings(text: str) -> list[Rows]:
    """One for each separator, starting with the one that splits the most lines alike."""

    def split_at(separator: str) -> Rows:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return {number: [cell.strip() for cell in row] for number, row in enumerate(rows, 1) if "".join(row).strip()}

    def lines_alike(rows: Rows) -> int:
        return max(Counter(len(row) for row in rows.values() if len(row) > 1).values(), default=0)

    return sorted(map(split_at, ",;\t|"), key=lines_alike, reverse=True)


def read_records(path: Path, columns: Collection[str]) -> dict[int, dict[str, str]]:
    """By row number, the cells under the first row that heads all the `columns`, in any letter case."""
    try:
        candidates = readings(table_text(path.read_bytes(), path))
    except csv.Error as error:
        raise CorrDemoError(f"Cannot read {path} as a table: {first_line(error)}") from error
    for rows in candidates:
        for start, row in rows.items():
            header = [re.sub(r"[\W_]+", "_", cell.casefold()) for cell in row]
            if set(columns) <= set(header):
                if twice := [name for name in columns if header.count(name) > 1]:
                    raise CorrDemoError(f"{path} has two columns named {twice[0]}; keep one")
                body = {number: cells for number, cells in rows.items() if number > start and cells != row}
                if long := [number for number, cells in body.items() if any(cells[len(header) :])]:
                    raise CorrDemoError(
                        f"Row {long[0]} of {path} has more cells than the header; quote those with commas"
                    )
                return {number: dict(zip_longest(header, cells, fillvalue="")) for number, cells in body.items()}
    raise CorrDemoError(f"{path} needs a header with the columns {', '.join(columns)}")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Each row is on the disk before the next is asked for."""
    with path.open("w", encoding="utf-8-sig", newline="", buffering=1) as file:  # Excel needs the BOM
        csv.writer(file).writerows(map(as_text, row) for row in chain([header], rows))


def as_text(cell: object) -> object:
    """An apostrophe keeps a name from being taken for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
