"""Class folders, split folders of those, and CUB's layout, on disk or in an archive."""

import mimetypes
from collections.abc import Iterator, Sequence
from pathlib import Path

from corr_demo.errors import CorrDemoError
from corr_demo.gallery.format import is_built
from corr_demo.gallery.sources.cub import cub_sources, is_cub
from corr_demo.gallery.sources.names import as_shown
from corr_demo.gallery.sources.photos import ALL_SPLIT_NAMES, Folder, LabelledPhoto, Split, split_among

PROGRESS_FILE = "progress.sqlite"  # which marks a folder of results
_TABLE_HINT = "If a table has the labels, name that file, unpacked"
_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}


def list_folder(folder: Folder, split: Split) -> list[LabelledPhoto]:
    files: dict[str, Folder]
    if is_cub(folder):
        root = folder / "images"
        files = {source: root / source for source in cub_sources(folder, split).values()}
    else:
        root = _split_folder(folder, split)
        files = {f"{each.name}/{name}": file for each in _subfolders(root) for name, file in files_under(each)}
    if not files:
        raise CorrDemoError(
            f"No labelled photos in {root}: it should hold one folder of photos for each class. {_TABLE_HINT}"
        )
    return [LabelledPhoto(files[name], as_shown(name), as_shown(name).split("/")[0]) for name in sorted(files)]


def has_classes(folder: Path) -> bool:
    return bool(_subfolders(folder))


def loose_photos(folder: Path) -> list[LabelledPhoto]:
    files = sorted(folder / child.name for child in _wanted(folder) if child.is_file())
    return [LabelledPhoto(file, as_shown(file.name), "") for file in files if _could_be_a_photo(file)]


def photo_files(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder's files in its place, but for those named as text, sound, film or documents."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif inside := [name for name, _ in files_under(path) if _could_be_a_photo(path / name)]:
            files += (path / name for name in sorted(inside))
        else:
            raise CorrDemoError(f"No photos in {path}")
    return files


def _could_be_a_photo(path: Path) -> bool:
    kind = mimetypes.guess_type(path)[0] or "image"
    return kind.startswith("image") and path.suffix.lower() not in (".jsonl", ".xmp", ".aae")


def files_under(folder: Folder) -> Iterator[tuple[str, Folder]]:
    """Each file that is no clutter, after its path from the folder."""
    try:
        children = list(_wanted(folder))
    except PermissionError:
        yield "", folder  # listed as a file, it is reported and skipped
        return
    for child in children:
        # A link to a folder can lead to another class. It is listed as a file too.
        if child.is_dir() and not child.is_symlink():
            yield from ((f"{child.name}/{name}", file) for name, file in files_under(child))
        else:
            yield child.name, child


def unwrapped(folder: Folder) -> Folder:
    """An archive usually holds the folder that was packed, rather than its contents."""
    while not is_cub(folder) and len(inner := _subfolders(folder)) == 1:
        if inner[0].name.lower() in ALL_SPLIT_NAMES or not _subfolders(inner[0]):
            break
        folder = inner[0]
    return folder


def _split_folder(folder: Folder, split: Split) -> Folder:
    """The split's own folder, where `folder` holds splits of class folders rather than classes."""
    children = {child.name: child for child in _subfolders(folder)}
    named = [name for name in children if name.lower() in ALL_SPLIT_NAMES]
    splits = [name for name in named if _subfolders(children[name])]
    if not splits and len(named) == len(children) > 1:
        raise CorrDemoError(f"{' and '.join(sorted(named))} in {folder} hold no class folders. {_TABLE_HINT}")
    if not splits or len(named) == 1 < len(children):  # `train` alone could well be a class
        return folder
    return children[split_among(splits, split, folder)]


def _subfolders(folder: Folder) -> list[Folder]:
    """Those that are not empty."""
    return [child for child in _wanted(folder) if child.is_dir() and any(files_under(child))]


def _wanted(folder: Folder) -> Iterator[Folder]:
    for child in folder.iterdir():
        # A gallery or results, written inside their source.
        is_ours = isinstance(child, Path) and child.is_dir() and (is_built(child) or any(child.glob(PROGRESS_FILE)))
        if not (child.name.startswith(".") or child.name.lower() in _CLUTTER or is_ours):
            yield child
