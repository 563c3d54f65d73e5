"""A table of paths and labels."""

import csv
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice, takewhile
from pathlib import Path, PurePath

from PIL import Image

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.sources.columns import heading_for, headings_for
from corr_demo.gallery.sources.names import as_shown, group_named
from corr_demo.gallery.sources.paths import locate_files
from corr_demo.gallery.sources.photos import ALL_SPLIT_NAMES, LabelledPhoto, Split, split_among
from corr_demo.spelling import label_spelling
from corr_demo.spreadsheets import Rows, readings, table_text

_TOP_ROWS = 50  # a title is never longer

Records = dict[int, dict[str, str]]
"""By row number, the cells for "path" and "label", and for "group" and "split" where the table has them."""


def list_table(table: Path, split: Split) -> list[LabelledPhoto]:
    try:
        rows = max(readings(table_text(table.read_bytes(), table)), key=_likeness)
    except csv.Error as error:
        raise CorrDemoError(f"Cannot read {table} as a table: {first_line(error)}") from error
    records = _in_split(_photo_rows(_records(rows, table), table), split, table)
    if not records:
        raise CorrDemoError(f"No labelled photos in {table}")
    files = locate_files([record["path"] for record in records.values()], table)
    labels = _one_spelling([record["label"] for record in records.values()], table)
    # Only what tells the photos apart, so that a gallery does not say where its owner keeps them.
    levels = zip(*(file.parent.parts for file in files.values()), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))

    photos: dict[Path, tuple[int, LabelledPhoto]] = {}
    for number, record in records.items():
        cell = record["path"]
        file = files.get(cell, table.parent / cell)  # one that is missing will be named and skipped
        source = as_shown("/".join(file.parts[shared:])) if cell in files else cell
        photo = LabelledPhoto(file, source, labels[record["label"]], group_named(record.get("group")))
        first, same = photos.setdefault(file, (number, photo))
        if same != photo:
            what = "labels" if same.label != photo.label else "groups"
            raise CorrDemoError(f"Rows {first} and {number} of {table} give {source} different {what}; keep one")
    return sorted((photo for _, photo in photos.values()), key=lambda photo: photo.source)


def _likeness(rows: Rows) -> tuple[int, bool]:
    """To a table of photos. Labels and notes may hold more commas than the table does."""
    photos = sum(len(row) > 1 and any(map(_names_a_photo, row)) for row in rows.values())
    return photos, any(map(_is_header, islice(rows.values(), _TOP_ROWS)))


def _is_header(row: list[str]) -> bool:
    return bool(headings_for("path", row) and headings_for("label", row))


def _records(rows: Rows, table: Path) -> Records:
    top = takewhile(lambda number: not any(map(_names_a_photo, rows[number])), islice(rows, _TOP_ROWS))
    if start := max((number for number in top if _is_header(rows[number])), default=0):
        header, width = rows[start], len(rows[start])
        body = {number: row for number, row in rows.items() if number > start and row != header}
        named = {role: heading_for(role, header, table) for role in ("path", "label", "group", "split")}
        columns = {role: header.index(heading) for role, heading in named.items() if heading}
        if others := [heading for heading in header if heading and heading not in named.values()]:
            print(f"Labels come from {named['label']!r}; ignored the columns {', '.join(others)}", file=sys.stderr)
    else:
        body, columns = _two_unnamed_columns(rows, table)
        width = max(columns.values()) + 1
    for number, row in body.items():
        if any(row[width:]) and any(map(_names_a_photo, row)):
            raise CorrDemoError(f"Row {number} of {table} has {row[-1]!r} beyond the last column; quote its cell")
    return {
        number: {role: row[at] if at < len(row) else "" for role, at in columns.items()} for number, row in body.items()
    }


def _two_unnamed_columns(rows: Rows, table: Path) -> tuple[Rows, dict[str, int]]:
    """They need no header that we know, since only one of them holds file names."""
    for start, row in rows.items():
        if headings_for("group", row) or headings_for("split", row):  # so the other column is no label
            break
        if paths := [at for at, cell in enumerate(row) if _names_a_photo(cell)]:
            others = [at for at, cell in enumerate(row) if cell and at != paths[0]]
            if len(others) == len(paths) == 1:
                body = {number: row for number, row in rows.items() if number >= start}
                return body, {"path": paths[0], "label": others[0]}
            break
    raise CorrDemoError(f'Cannot tell the columns of {table} apart: head one "path" and another "label"')


def _photo_rows(records: Records, table: Path) -> Records:
    """Without notes and totals. A photo with no label could be unlabelled, or under a merged cell."""
    kept, has_suffixes = {}, any(_names_a_photo(record["path"]) for record in records.values())
    for number, record in records.items():
        path, label = record["path"], record["label"]
        if set("\r\n\0") & set(path + label):
            raise CorrDemoError(f"Row {number} of {table} has a line break in a cell, or a quote that is never closed")
        if path and label and (not has_suffixes or re.search(r"\.\w+$|[/\\]", path)):
            kept[number] = record
        elif _names_a_photo(path):
            raise CorrDemoError(f"Row {number} of {table} has no label for {path}; give it one, or remove the row")
        else:
            print(f"Ignored row {number} of {table}, which names no photo", file=sys.stderr)
    return kept


def _in_split(records: Records, split: Split, table: Path) -> Records:
    splits = {number: record["split"].lower() for number, record in records.items() if "split" in record}
    if not splits:
        return records
    for number, name in splits.items():
        if name not in ALL_SPLIT_NAMES:
            raise CorrDemoError(
                f"Row {number} of {table} has the split {name!r}; use train, val or test, or rename that column"
            )
    wanted = split_among(splits.values(), split, table)
    return {number: record for number, record in records.items() if splits[number] == wanted}


def _one_spelling(labels: Iterable[str], table: Path) -> dict[str, str]:
    """Each label's commonest spelling, since "Gull" and "gull" are one class."""
    spellings = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        spellings[label_spelling(label)].append(label)
    for usual, *others in (each for each in spellings.values() if len(each) > 1):
        if len(usual) <= 2:  # a letter or a genotype, whose case may well matter
            raise CorrDemoError(f"{table} has the labels {usual!r} and {others[0]!r}; spell them alike, or rename one")
        print(f"Reading {' and '.join(map(repr, others))} as {usual!r}", file=sys.stderr)
    return {label: each[0] for each in spellings.values() for label in each}


def _names_a_photo(cell: str) -> bool:
    return PurePath(cell).suffix.lower() in Image.registered_extensions()
