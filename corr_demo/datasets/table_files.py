"""Read the rows of a table of photos from CSV, plain text, JSON Lines or a workbook."""

import json
import re
from itertools import islice

from corr_demo.datasets.files import names_a_photo, stem_of, suffix_of
from corr_demo.datasets.photos import Folder
from corr_demo.datasets.records import find_header
from corr_demo.datasets.splits import Split, split_among, split_name
from corr_demo.datasets.spreadsheets import WORKBOOK_SUFFIXES, Rows, readings, sheets, table_text
from corr_demo.errors import CorrDemoError, first_line

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", *WORKBOOK_SUFFIXES)
_ROWS_SAMPLED = 1000


def read_rows(file: Folder, split: Split) -> tuple[Rows, str]:
    """Return a table's rows, and the name that may tell its split: the file's, or the sheet's if it has several."""
    content, suffix, name = file.read_bytes(), suffix_of(file.name), stem_of(file.name)
    if suffix in WORKBOOK_SUFFIXES:
        found = {sheet: rows for sheet, rows in sheets(content, file).items() if any(likeness(rows))}
        found = {sheet: rows for sheet, rows in found.items() if likeness(rows)[0]} or found
        if len(found) <= 1:
            return next(iter(found.values()), {}), name
        if not all(map(split_name, found)):
            raise CorrDemoError(
                f"{file} has photos on the sheets {' and '.join(found)}; keep one, or call them train and test"
            )
        sheet = split_among(found, split, file)
        return found[sheet], sheet
    text = table_text(content, file)
    if suffix == ".jsonl":
        return _json_rows(text, file), name
    rows = max(readings(text, file), key=likeness)
    if not any(likeness(rows)):
        rows = max(
            rows, _spaced_rows(text), key=lambda each: (likeness(each), any(len(row) > 1 for row in each.values()))
        )
    return rows, name


def likeness(rows: Rows) -> tuple[int, bool]:
    """Score how much rows look like a table of photos: the number that name a photo, and whether there is a header.

    This chooses the separator. Counting separators would not do, since labels and notes can be full of commas.
    """
    photos = sum(len(row) > 1 and any(map(names_a_photo, row)) for row in islice(rows.values(), _ROWS_SAMPLED))
    return photos, find_header(rows) is not None


def _spaced_rows(text: str) -> Rows:
    """Parse lines such as "train/a photo.jpg Herring gull" into a path and a label, skipping comments.

    If every line ends in a split or in numbers, each word after the path is a column of its own.
    """
    rows = {}
    for number, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not line.startswith("#"):
            end = next((at + 1 for at, word in enumerate(words) if names_a_photo(word)), 1)
            rows[number] = [" ".join(words[:end]), *words[end:]]
    has_columns = all(
        len(row) > 2 and (split_name(row[-1]) or all(re.fullmatch(r"[\d.-]+", cell) for cell in row[-2:]))
        for row in list(rows.values())[1:] or rows.values()
    )
    if has_columns:
        return rows
    return {number: [path, " ".join(rest)] if rest else [path] for number, (path, *rest) in rows.items()}


def _json_rows(text: str, table: object) -> Rows:
    """Parse JSON Lines into rows, with the objects' keys as the header."""
    objects = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        try:
            if line.strip():
                objects[number] = dict(json.loads(line))
        except (TypeError, ValueError) as error:
            raise CorrDemoError(f"Line {number} of {table} is no JSON object: {first_line(error)}") from error
    header = list(dict.fromkeys(key for each in objects.values() for key in each))
    rows = {number: [_json_cell(each.get(key)) for key in header] for number, each in objects.items()}
    return {number: row for number, row in ({0: header} | rows).items() if any(row)}


def _json_cell(value: object) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = next(iter(value), None)
    return "" if value is None else str(value).strip()
