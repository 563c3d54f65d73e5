"""Find the files that a table names, even if the table was written on another machine."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from corr_demo.datasets.files import names_a_photo, photos_under, stem_of
from corr_demo.datasets.names import path_spelling
from corr_demo.datasets.photos import Folder
from corr_demo.datasets.splits import SplitName, split_name
from corr_demo.errors import CorrDemoError

_LABEL_STUDIO = re.compile(r"/data/upload/\d+/(?P<upload>[^/]+)|/data/local-files/\?d=/?(?P<local>.+)")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before an uploaded file's name
# These match the names that any camera gives, such as DCIM/IMG_2.jpg.
_COMMON_NAME = re.compile(r"(_?(img|dsc[fn]?|pict|gopr|dji|photo|image)[_-]?)?\d+(\.\w+)?", re.IGNORECASE)
_COMMON_FOLDER = re.compile(r"dcim|\d{3}\w{5}|camera|images?|photos?|pictures", re.IGNORECASE)
TABLE_FOLDERS = ("meta", "metadata", "labels", "annotations")
_MASKS = re.compile(r"mask|annotation|segmentation|thumb")


class PathIndex:
    """An index that looks up paths by their last parts, with or without their suffixes."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_ending, self._whole = defaultdict(list), defaultdict(list)
        for path in paths:
            for spelling in {path_spelling(each) for each in _with_and_without_suffix(path)}:
                self._whole[spelling].append(path)
                for start in range(len(spelling)):
                    self._by_ending[spelling[start:]].append(path)

    def ending_in(self, path: str) -> list[str]:
        return self._by_ending.get(path_spelling(path), [])

    def find(self, path: str) -> list[str]:
        """Return the indexed paths that match this one, allowing either to have extra leading folders."""
        spelling = path_spelling(path)
        shorter = (self._whole.get(spelling[start:]) for start in range(1, len(spelling)))
        return self._whole.get(spelling) or self.ending_in(path) or next(filter(None, shorter), [])


def locate_files(cells: Sequence[str], home: Folder, split: SplitName | None, table: object) -> dict[str, Folder]:
    """Map each cell to the file that it names, looking in `home`, then in the folders below it, then in its parent.

    Cells whose files are not found are left out. If a name is in several folders, the table's `split` decides.
    """
    paths = {cell: _as_path(cell) for cell in cells}
    if isinstance(home, Path):
        home = Path(os.path.abspath(home))  # noqa: PTH100  (resolve() would follow links)
        unplugged = {each.name for each in home.iterdir() if each.is_symlink() and not each.exists()}
        paths = {cell: path for cell, path in paths.items() if unplugged.isdisjoint(path.parts[:1])}
    found = _find_from(home, paths)
    if 2 * len(found) <= len(paths):
        top = home.parent if home.parent and home.name.lower() in TABLE_FOLDERS else home
        found = max(found, _find_below(top, paths, split, table), key=len)
    if 2 * len(found) <= len(paths) and home.parent:
        found = max(found, _find_from(home.parent, paths), key=len)
    if not found:
        raise CorrDemoError(
            f"None of the files in {table}, such as {cells[0]!r}, is there or near the table. "
            "Connect their drive or, if they have moved, give their paths from the table's folder"
        )
    return found


def _as_path(cell: str) -> PureWindowsPath:
    if exported := _LABEL_STUDIO.fullmatch(cell):
        return PureWindowsPath(unquote(exported["upload"] or exported["local"]))
    return PureWindowsPath(os.path.expanduser(cell))  # noqa: PTH111  (Path.expanduser raises for a name such as ~1.jpg)


def _find_from(base: Folder, paths: dict[str, PureWindowsPath]) -> dict[str, Folder]:
    """Find the files by their paths from `base`, allowing for another letter case or a missing suffix."""
    listing = cache(_names_by_spelling)

    def find(parts: Sequence[str]) -> Folder | None:
        file = base
        for part in parts:
            names = listing(file).get(path_spelling(part), [])
            file /= names[0] if len(names) == 1 else part
        return _existing(file)

    found: dict[str, Folder] = {}
    full = {cell: path.parts for cell, path in paths.items() if path.anchor}
    for cell, path in paths.items():
        if file := _existing(base / path.as_posix()) or (None if path.anchor else find(path.parts)):
            found[cell] = file
    # If any absolute path exists, the table was written on this machine, and the other files are simply missing.
    return found if found.keys() & full.keys() else found | _find_moved(full, find)


def _find_moved(full: dict[str, tuple[str, ...]], find: Callable[[Sequence[str]], Folder | None]) -> dict[str, Folder]:
    """Find files whose absolute paths no longer exist, by the ends of those paths.

    Cameras reuse names, so a file's folder must match too, and at least half of the files must have moved together.
    """
    by_start: dict[tuple[str, ...], dict[str, Folder]] = defaultdict(dict)
    for length in range(1, max(map(len, full.values()), default=0) - 1):
        for cell, parts in full.items():
            if _is_distinctive(parts[length:]) and (file := find(parts[length:])):
                by_start[parts[:length]][cell] = file
    most = max(by_start.values(), key=len, default={})
    return most if 2 * len(most) >= len(full) else {}


def _is_distinctive(ending: Sequence[str]) -> bool:
    """Return whether a path's end identifies a file. Any camera could have `IMG_2.jpg` or `DCIM/100CANON/IMG_2.jpg`."""
    if len(ending) < 2:
        return False
    return not (_COMMON_NAME.fullmatch(ending[-1]) and all(map(_COMMON_FOLDER.fullmatch, ending[:-1])))


def _find_below(
    home: Folder, paths: dict[str, PureWindowsPath], split: SplitName | None, table: object
) -> dict[str, Folder]:
    """Find the files anywhere under `home`, by the ends of their paths. Raise if a cell could mean several."""
    relative = {cell: path for cell, path in paths.items() if not path.anchor}
    index = PathIndex(name for name, _ in photos_under(home)) if relative else PathIndex([])
    matches = {}
    for cell, path in relative.items():
        names = index.ending_in(str(path))
        if not names and _LABEL_STUDIO.fullmatch(cell):
            original = _UPLOAD_PREFIX.sub("", str(path))
            names = index.find(original) or index.find(original.replace("_", " "))
        if names := _in_the_split(names, len(path.parts), split):
            matches[cell] = names
    # Several folders may have some of the names, so prefer a folder that has them all.
    tops = [{name.split("/")[0] for name in names} for names in matches.values()]
    common = set.intersection(*tops) if tops else set()
    for cell, names in matches.items():
        matches[cell] = names = [name for name in names if name.split("/")[0] in common] or names
        if len(names) > 1:
            raise CorrDemoError(
                f"In {table}, {cell} could be {names[0]} or {names[1]}; "
                "give paths from its folder, or move it into the folder that it describes"
            )
    return {cell: home / name for cell, [name] in matches.items()}


def _in_the_split(names: Collection[str], named_parts: int, split: SplitName | None) -> list[str]:
    """Keep the matches that are not masks and fit the split, judging by the folders above the table's own path.

    A training table is never matched to test photos.
    """
    above = {name: name.split("/")[:-named_parts] for name in names}
    photos = [name for name in names if not _MASKS.search("/".join(above[name]).lower())] or list(names)
    if not split:
        return photos
    splits = {name: [each for each in map(split_name, above[name]) if each] for name in photos}
    same = [name for name in photos if any(each.word[:3] == split.word[:3] for each in splits[name])]  # "val" = "valid"
    unsplit = [name for name in photos if all(each.rest for each in splits[name])]
    return same or (unsplit if split.kind == "train" else photos)


def _existing(file: Folder) -> Folder | None:
    if not isinstance(file, Path):
        return file if file.is_file() else None
    return Path(os.path.normpath(file)) if os.path.isfile(file) else None  # noqa: PTH113  (is_file can raise)


def _names_by_spelling(folder: Folder) -> dict[tuple[str, ...], list[str]]:
    """Index a folder's names by spelling, so that they are found in any letter case and without their suffixes."""
    names = defaultdict(list)
    for child in folder.glob("*") if isinstance(folder, Path) else folder.iterdir():
        for each in _with_and_without_suffix(child.name):
            names[path_spelling(each)].append(child.name)
    return names


def _with_and_without_suffix(path: str) -> list[str]:
    return [path, stem_of(path)] if names_a_photo(path) else [path]
