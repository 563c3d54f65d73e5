"""Tables of numbers, which can be printed in a terminal or put in a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    names: int = 1  # how many of the first columns hold text; the rest hold numbers

    @property
    def cells(self) -> list[list[str]]:
        return [list(map(_shown, row)) for row in self.rows]


def _shown(cell: object) -> str:
    return "–" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell)


def as_lines(tables: Iterable[Table], most_rows: int | None = None) -> str:
    return "\n\n".join(_aligned(table, most_rows) for table in tables if table.rows)


def _aligned(table: Table, most_rows: int | None) -> str:
    rows = [table.header, *table.cells[:most_rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            (cell.ljust if at < table.names else cell.rjust)(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
    hidden = len(table.rows) - len(rows) + 1
    return "\n  ".join([table.title, *lines, *filter(None, [f"and {hidden} more" if hidden else "", table.note])])
