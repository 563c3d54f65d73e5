"""Finding the files that a table names, perhaps on another machine than it was written on."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path, PureWindowsPath

from corr_demo.errors import CorrDemoError
from corr_demo.gallery.sources.names import path_spelling

_Listing = Callable[[Path], dict[tuple[str, ...], list[str]]]


def locate_files(cells: Sequence[str], table: Path) -> list[Path]:
    """A path for each cell, whether or not it exists.

    Paths count from the table's folder, or else from the one folder just above or below it that has such files.
    """
    home = Path(os.path.abspath(table.parent))  # noqa: PTH100  (resolve() would follow links)
    find = partial(_find, cache(_listing))
    bases = [home]
    if not any(find(home, cell) for cell in cells):
        near = {home.parent, *(child for child in home.iterdir() if child.is_dir())}
        bases = sorted(base for base in near if any(find(base, cell) for cell in cells))
    if len(bases) != 1:
        where = f"There are such files under both {bases[0]} and {bases[1]}" if bases else "None of them is there"
        raise CorrDemoError(f"Paths in {table}, such as {cells[0]!r}, count from its own folder. {where}")
    return [find(bases[0], cell) or bases[0] / _likeliest(cell) for cell in cells]


def _likeliest(cell: str) -> str:
    path = PureWindowsPath(cell)
    return path.name if path.anchor else path.as_posix()


def _find(listing: _Listing, base: Path, cell: str) -> Path | None:
    path = PureWindowsPath(os.path.expanduser(cell))  # noqa: PTH111  (Path's raises for a name such as ~1.jpg)
    if os.path.isfile(direct := os.path.normpath(base / path.as_posix())):  # noqa: PTH113  (Path's can raise too)
        return Path(direct)
    # The start of a full path is its writer's machine's, so only its end can be here.
    for start in range(1, len(path.parts)) if path.anchor else [0]:
        file = base
        for part in path.parts[start:]:
            names = listing(file).get(path_spelling(part), [])
            file /= names[0] if len(names) == 1 else part
        if os.path.isfile(file):  # noqa: PTH113
            return Path(os.path.normpath(file))
    return None


def _listing(folder: Path) -> dict[tuple[str, ...], list[str]]:
    """Names by their spellings, since Windows and macOS ignore letter case."""
    names: dict[tuple[str, ...], list[str]] = {}
    for child in folder.glob("*"):
        names.setdefault(path_spelling(child.name), []).append(child.name)
    return names
