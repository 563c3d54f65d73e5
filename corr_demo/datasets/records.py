"""Get a path and a label from each row of a table, whatever its columns are."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from corr_demo.common.spelling import label_spelling, some_names
from corr_demo.datasets.columns import BY_A_PERSON, BY_THE_MODEL, heading_for, headings_for
from corr_demo.datasets.files import names_a_photo
from corr_demo.datasets.splits import split_name
from corr_demo.datasets.spreadsheets import Rows, from_text
from corr_demo.errors import CorrDemoError, NoLabelsError, UnclearLabelsError

_TOP_ROWS = 50  # how many rows are searched for the header
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_UNKNOWN_COLUMNS = 'Cannot tell the columns of {} apart: head one "path" and another "label"'
_TICKS = {"true": True, "yes": True, "x": True, "false": False, "no": False, "": False}


class Record(NamedTuple):
    path: str
    label: str
    group: str
    split: str | None  # None where the table has no such column


class Columns(NamedTuple):
    records: dict[int, Record]  # by row number
    how: str  # which columns were used, in words for the user
    is_guess: bool  # whether the label column's heading is not a known word for labels


def find_header(rows: Rows) -> int | None:
    """Return the number of the header row, or None if the table has no header."""
    top = list(takewhile(lambda number: not any(map(names_a_photo, rows[number])), islice(rows, _TOP_ROWS)))
    with_paths = [
        number
        for number in top
        if _count_filled(rows[number]) > 1
        and any(headings_for(role, rows[number]) for role in ("path", "image id", "id"))
    ]
    if with_paths:
        return max(with_paths, key=lambda number: (bool(headings_for("label", rows[number])), number))
    first_photo = next(islice(rows.values(), len(top), None), [])
    is_header = (
        top and any(map(names_a_photo, first_photo)) and _count_filled(rows[top[-1]]) >= _count_filled(first_photo)
    )
    return top[-1] if is_header else None


def read_columns(rows: Rows, table: object, label_column: str | None = None) -> Columns:
    """Work out which columns hold the paths, labels, groups and splits, and read a record from each row."""
    start = find_header(rows)
    header, body = _numbered_header(rows) if start is None else (rows[start], _rows_below(rows, start))
    totals = {number: first for number, row in body.items() if (first := _total_in(row))}
    repeats = Counter(totals.values())  # a "total" that occurs in several rows is a class
    body = {number: row for number, row in body.items() if number not in totals or repeats[totals[number]] > 1}
    for number, row in body.items():
        if any(row[len(header) :]) and any(map(names_a_photo, row)):
            raise CorrDemoError(f"Row {number} of {table} has {row[-1]!r} beyond the last column; quote its cell")

    guesses = 0
    if labeller := heading_for("labeller", header, table):
        body, guesses = _confirmed(body, header.index(labeller))

    def column(heading: str | None) -> list[str]:
        at = len(header) if heading is None else header.index(heading)
        return [row[at] if at < min(len(row), len(header)) else "" for row in body.values()]

    with_photos = [heading for heading in header if any(map(names_a_photo, column(heading)[:_TOP_ROWS]))]
    path = heading_for("path", header, table) or heading_for("image id", header, table)
    if not path:
        path = with_photos[0] if len(with_photos) == 1 else heading_for("id", header, table)
    if path is None and start is None and len(header) > 1 and not with_photos:
        path = header[0]
    if path is None:
        raise NoLabelsError(_UNKNOWN_COLUMNS.format(table))
    group, split = (heading_for(role, header, table) for role in ("group", "split"))
    others = [heading for heading in header if heading and heading not in (path, group, split, labeller)]
    chosen = _label_columns(others, column, table, label_column)
    labels = column(chosen[0]) if len(chosen) == 1 else _one_hot_labels(chosen, column, list(body), table)
    splits = column(split) if split else [None] * len(body)
    records = dict(zip(body, map(Record, column(path), labels, column(group), splits), strict=True))

    roles: dict[str, Sequence[str | None]] = {"photos": [path], "labels": chosen, "groups": [group], "splits": [split]}
    how = ", ".join(f"{role} from {_quoted(names)}" for role, names in roles.items() if None not in names)
    if ignored := [heading for heading in others if heading not in chosen]:
        how += f"; ignored {_quoted(ignored)}"
    if guesses:
        how += f"; left out {guesses:,} guesses, whose {labeller} is {BY_THE_MODEL} and not {BY_A_PERSON}"
    is_known = len(chosen) > 1 or headings_for("label", chosen) or headings_for("other label", chosen)
    return Columns(records, how, is_guess=start is not None and not is_known)


def _confirmed(body: Rows, at: int) -> tuple[Rows, int]:
    """Read a table that `label` wrote. Return its rows without the model's guesses, and how many those are."""
    kept = {number: row for number, row in body.items() if "".join(row[at : at + 1]).casefold() != BY_THE_MODEL}
    return {number: list(map(from_text, row)) for number, row in kept.items()}, len(body) - len(kept)


def _total_in(row: list[str]) -> str | None:
    """Return the row's first filled cell if it marks a row of totals."""
    first = next(filter(None, row))
    return first if _TOTAL.fullmatch(first) and not any(map(names_a_photo, row)) else None


def _rows_below(rows: Rows, start: int) -> Rows:
    return {number: row for number, row in rows.items() if number > start and row != rows[start]}


def _numbered_header(rows: Rows) -> tuple[list[str], Rows]:
    """Make up numbered headings for the columns that the first photo's row fills. Return them with the rows."""
    start = next((number for number, row in rows.items() if any(map(names_a_photo, row))), min(rows, default=0))
    filled = [at for at, cell in enumerate(rows.get(start, []), 1) if cell]
    header = [f"column {at}" if at in filled else "" for at in range(1, max(filled, default=0) + 1)]
    return header, {number: row for number, row in rows.items() if number >= start}


def _label_columns(
    headings: list[str], column: Callable[[str], list[str]], table: object, asked: str | None
) -> list[str]:
    """Return the heading of the label column or, in a one-hot table, the heading of each class's column."""
    if asked:
        if found := [heading for heading in headings if label_spelling(heading) == label_spelling(asked)]:
            return found[:1]
        raise CorrDemoError(f"{table} has no column of labels called {asked!r}, only {_quoted(headings)}")
    possible = [heading for heading in headings if not headings_for("prose", [heading])]
    if not possible:
        raise NoLabelsError(_UNKNOWN_COLUMNS.format(table))
    if len(found := headings_for("label", possible)) == 1:
        return found
    found = found or headings_for("other label", possible)
    ticks = [heading for heading in possible if all(_tick(cell) is not None for cell in set(column(heading)))]
    single = [sum(map(bool, map(_tick, cells))) == 1 for cells in zip(*map(column, ticks), strict=True)]
    # Just two yes-or-no columns among others need not be classes: they could be day and night, or train and test.
    are_enough = len(ticks) > 2 or (len(ticks) == 2 and ticks == possible)
    if are_enough and set(found) <= set(ticks) and 2 * sum(single) > len(single) and not all(map(split_name, ticks)):
        return ticks
    if len(options := found or possible) == 1:
        return options
    source = shlex.quote(f"{table}#{options[0]}")
    raise (CorrDemoError if found else UnclearLabelsError)(
        f"In {table}, the label could be {' or '.join(map(repr, options))}; for the first, give {source} as the source"
    )


def _one_hot_labels(
    classes: list[str], column: Callable[[str], list[str]], numbers: list[int], table: object
) -> list[str]:
    """Return each row's label in a one-hot table, which is the heading of its ticked column."""
    labels = []
    for number, *cells in zip(numbers, *map(column, classes), strict=True):
        ticked = [name for name, cell in zip(classes, cells, strict=True) if _tick(cell)]
        if len(ticked) > 1:
            raise CorrDemoError(f"Row {number} of {table} has the labels {_quoted(ticked)}; a photo takes one")
        labels.append(ticked[0] if ticked else "")
    return labels


@lru_cache
def _tick(cell: str) -> bool | None:
    """Read a cell as yes or no. Return None if it is neither."""
    try:
        return {1.0: True, 0.0: False}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _TICKS.get(cell.casefold())


def _count_filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _quoted(headings: Sequence[object]) -> str:
    return some_names(list(map(repr, headings)))
