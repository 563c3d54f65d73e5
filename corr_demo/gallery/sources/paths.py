"""Finding the files that a table names, perhaps on another machine than it was written on."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from corr_demo.errors import CorrDemoError
from corr_demo.gallery.sources.folders import files_under
from corr_demo.gallery.sources.names import path_spelling


def locate_files(cells: Sequence[str], table: Path) -> dict[str, Path]:
    """The file for each cell that has one: from the table's folder, or else from one below it, or else from above."""
    home = Path(os.path.abspath(table.parent))  # noqa: PTH100  (resolve() would follow links)
    found = _from(home, cells) or _below(home, cells, table) or _from(home.parent, cells)
    if not found:
        raise CorrDemoError(f"None of the files in {table}, such as {cells[0]!r}, is in its folder or near it")
    return found


def _from(base: Path, cells: Sequence[str]) -> dict[str, Path]:
    listing = cache(_listing)

    def find(parts: Sequence[str]) -> Path | None:
        file = base
        for part in parts:
            names = listing(file).get(path_spelling(part), [])
            file /= names[0] if len(names) == 1 else part
        return _existing(file)

    found: dict[str, Path] = {}
    foreign: dict[str, tuple[str, ...]] = {}
    for cell in cells:
        path = PureWindowsPath(os.path.expanduser(cell))  # noqa: PTH111  (Path's raises for a name such as ~1.jpg)
        if file := _existing(base / path.as_posix()) or (None if path.anchor else find(path.parts)):
            found[cell] = file
        elif path.anchor:
            foreign[cell] = path.parts
    # Some start of a full path stands for `base`. Cameras reuse names, so it is the same start for all that have it.
    starts: set[tuple[str, ...]] = set()
    for length in range(1, max(map(len, foreign.values()), default=0)):
        for cell, parts in foreign.items():
            if not any(parts[:shorter] in starts for shorter in range(length)) and (file := find(parts[length:])):
                found[cell] = file
                starts.add(parts[:length])
    return found


def _below(home: Path, cells: Sequence[str], table: Path) -> dict[str, Path]:
    by_ending = defaultdict(list)
    for name, _ in files_under(home):
        spelling = path_spelling(name)
        for start in range(len(spelling)):
            by_ending[spelling[start:]].append(name)
    matches = {cell: sorted(by_ending[path_spelling(cell)]) for cell in cells}
    for cell, names in matches.items():
        if len(names) > 1:
            raise CorrDemoError(f"In {table}, {cell} could be {names[0]} or {names[1]}; give paths from its folder")
    return {cell: home / names[0] for cell, names in matches.items() if names}


def _existing(file: Path) -> Path | None:
    return Path(os.path.normpath(file)) if os.path.isfile(file) else None  # noqa: PTH113  (Path's can raise)


def _listing(folder: Path) -> dict[tuple[str, ...], list[str]]:
    """Names by their spellings, since Windows and macOS ignore letter case."""
    names = defaultdict(list)
    for child in folder.glob("*"):
        names[path_spelling(child.name)].append(child.name)
    return names
