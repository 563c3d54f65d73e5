"""Which of a folder's files are photos, on disk or in an archive."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from corr_demo.datasets.photos import Folder
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.format import is_built
from corr_demo.images.files import is_a_picture

PROGRESS_FILE = "progress.sqlite"  # which marks a folder of results
_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_NOTES = {"readme", "license", "licence"}  # as files; a folder of that name is a class
_TYPES = mimetypes.MimeTypes().types_map[True]  # Python's own, which are the same on every machine
_DOCUMENTS = {suffix for suffix, kind in _TYPES.items() if not kind.startswith("image")} | {
    *(".aae", ".cat", ".db", ".docx", ".dop", ".gz", ".identifier", ".info", ".ini", ".ipynb", ".jsonl", ".lnk"),
    *(".log", ".m4v", ".mat", ".md", ".mkv", ".mts", ".npy", ".ods", ".pp3", ".pt", ".pth", ".roi", ".sqlite"),
    *(".tab", ".thm", ".url", ".xlsm", ".xlsx", ".xmp", ".yaml", ".yml"),
}
_NEVER_SIDECARS = ("", ".csv", ".jsonl", ".xlsx")
_FILES_SNIFFED = 3


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122  (a `Path` for each of a million names is slow)


def stem_of(name: str) -> str:
    return name[: len(name) - len(suffix_of(name))]


def names_a_photo(name: str) -> bool:
    return (suffix := suffix_of(name)) in Image.registered_extensions() and suffix not in _DOCUMENTS


def children(folder: Folder) -> list[Folder]:
    """Its files and folders in order, without clutter, a photo's sidecars, or what corr-demo wrote there."""
    found: list[Folder] = sorted(folder.iterdir(), key=lambda child: child.name)
    photos = {name for child in found if names_a_photo(child.name) for name in (child.name, stem_of(child.name))}

    def is_wanted(child: Folder) -> bool:
        if child.name.startswith((".", "~$")) or child.name.lower() in _CLUTTER:
            return False
        if names_a_photo(child.name):
            return True
        if child.is_dir():
            return not (isinstance(child, Path) and (is_built(child) or any(child.glob(PROGRESS_FILE))))
        if child.name.lower() in _NOTES and child.is_file():
            return False
        return suffix_of(child.name) in _NEVER_SIDECARS or stem_of(child.name) not in photos

    return list(filter(is_wanted, found))


def photos_under(folder: Folder) -> Iterator[tuple[str, Folder]]:
    """Each file that could be a photo, after its path from the folder. Its content decides later."""
    try:
        found = children(folder)
    except PermissionError:
        yield "", folder  # listed as a file, it is reported and skipped
        return
    for child in found:
        # A link to a folder can lead to another class. It is listed as a file too.
        if child.is_dir() and not child.is_symlink():
            yield from ((f"{child.name}/{name}", file) for name, file in photos_under(child))
        elif suffix_of(child.name) not in _DOCUMENTS:
            yield child.name, child


def photo_folders(folder: Folder) -> dict[str, Folder]:
    """By name, its folders that hold photos."""
    found = children(folder)
    for child in found:
        is_file = names_a_photo(child.name) or suffix_of(child.name) in _DOCUMENTS
        if isinstance(child, Path) and not is_file and child.is_symlink() and not child.exists():
            raise CorrDemoError(
                f"{child} is a link to {child.readlink()}, which is not there; connect its drive, or remove the link"
            )
    return {child.name: child for child in found if child.is_dir() and _holds_photos(child)}


def _holds_photos(folder: Folder) -> bool:
    """Unlike one of models or code. Files whose names say nothing are judged by how the first few start."""
    others: list[Folder] = []
    for _, file in photos_under(folder):
        if names_a_photo(file.name):
            return True
        others.append(file)
    return any(map(_starts_as_a_picture, others[:_FILES_SNIFFED]))


def _starts_as_a_picture(file: Folder) -> bool:
    try:
        with file.open("rb") if isinstance(file, Path) else file.unpacked() as stream:
            return is_a_picture(stream.read(1024))
    except OSError:
        return True  # so that it is named as unreadable


def photo_files(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder replaced by the photos under it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif inside := [name for name, _ in photos_under(path)]:
            files += (path / name for name in sorted(inside))
        else:
            raise CorrDemoError(f"No photos in {path}")
    return files
