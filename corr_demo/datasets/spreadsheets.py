"""Read tables as spreadsheet programs save them, and write CSV that those programs open correctly."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from corr_demo.common.outputs import Kind, write_output
from corr_demo.errors import CorrDemoError, first_line

Rows = dict[int, list[str]]
"""A table's non-empty rows, keyed by the row numbers that a spreadsheet shows."""

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ACCENTED = "[À-ÖØ-öø-ÿŒœŠšŽž]"
_NOT_WESTERN = re.compile(
    rf"[\ufffdƒ\u201a\u02c6\u02dc¤¦¨¬¯\u00b8]|[ÃÂ][\x80-\xbf]|{_ACCENTED}{{3}}|(?<![a-zA-Z]){_ACCENTED}{{2}}(?![a-zA-Z])"
    rf"|[^\W\d_][£¥±¹¼½¾¿¡÷¶]|[£¥³¹¼½¾÷¶][^\W\d_]|[a-zA-Z][ŽŠšŸ‡‰]"
)
"""Matches the garbled text that comes of decoding other alphabets as cp1252."""


def table_text(content: bytes, name: object) -> str:
    """Decode a table as Unicode or as Western Excel's cp1252. Refuse other encodings, which cannot be told apart."""
    import chardet  # imported late, to keep start-up fast

    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"] or "utf-8"
    text = content.decode(encoding, "replace")
    is_garbled = "\ufffd" in text if encoding.lower().startswith("utf") else _NOT_WESTERN.search(text)
    if is_garbled:
        raise CorrDemoError(
            f'Cannot read {name}, whose encoding is neither Unicode nor Western: save it as "CSV UTF-8"'
        )
    return text


def sheets(content: bytes, name: object) -> dict[str, Rows]:
    """Read a workbook's sheets by name, with each value as the text that a person would type."""
    from python_calamine import CalamineError, load_workbook  # imported late, to keep start-up fast

    def typed(value: object) -> str:
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    try:
        book = load_workbook(io.BytesIO(content))
        cells = {
            sheet: book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            for sheet in book.sheet_names
        }
    except CalamineError as error:
        raise CorrDemoError(f"Cannot read {name} as a workbook: {first_line(error)}") from error
    return {sheet: _numbered([list(map(typed, row)) for row in rows]) for sheet, rows in cells.items()}


def _numbered(rows: Iterable[list[str]]) -> Rows:
    return {number: [cell.strip() for cell in row] for number, row in enumerate(rows, 1) if "".join(row).strip()}


def readings(text: str, name: object) -> list[Rows]:
    """Parse the text once with each separator. The one that splits the most lines into equally many cells is first."""

    def split_at(separator: str) -> Rows:
        try:
            return _numbered(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise CorrDemoError(f"Cannot read {name} as a table: {first_line(error)}") from error

    def lines_alike(rows: Rows) -> int:
        return max(Counter(len(row) for row in rows.values() if len(row) > 1).values(), default=0)

    return sorted(map(split_at, ",;\t|"), key=lines_alike, reverse=True)


def read_records(path: Path, columns: Collection[str]) -> dict[int, dict[str, str]]:
    """Read a table whose header has all the `columns`, in any letter case. Return each row's cells by row number."""
    content, is_workbook = path.read_bytes(), path.suffix.lower() in WORKBOOK_SUFFIXES
    for rows in sheets(content, path).values() if is_workbook else readings(table_text(content, path), path):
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


def write_csv(path: Path, kind: Kind, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    def line(row: Iterable[object]) -> bytes:
        csv.writer(text := io.StringIO()).writerow(map(as_text, row))
        return text.getvalue().encode()

    write_output(path, kind, chain([BOM_UTF8, line(header)], map(line, rows)))  # Excel needs the BOM


def as_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def from_text(cell: str) -> str:
    """Take off the apostrophe that `as_text` put before a cell."""
    return cell[1:] if as_text(cell[1:]) == cell else cell
