"""CSV as spreadsheets save it, and as they must be handed it."""

import csv
import io
import json
from collections import Counter

from corr_demo.errors import CorrDemoError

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


def as_text(cell: object) -> object:
    """An apostrophe keeps a name from being taken for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
