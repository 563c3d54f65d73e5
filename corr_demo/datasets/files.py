"""Find the photos among a folder's files, on disk or in an archive."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from corr_demo.datasets.photos import Folder
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.format import is_built
from corr_demo.images.files import is_a_picture

PROGRESS_FILE = "progress.sqlite"  # a folder with this file holds results, not photos
_CLUTTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_NOTES = {"readme", "license", "licence"}  # only files are skipped; a folder with such a name is a class
_TYPES = mimetypes.MimeTypes().types_map[True]  # Python's built-in table, which is the same on every machine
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
    """Return whether the name ends in the suffix of an image format."""
    return (suffix := suffix_of(name)) in Image.registered_extensions() and suffix not in _DOCUMENTS


def children(folder: Folder) -> list[Folder]:
    """List a folder's entries in order of name, skipping system files, photos' sidecars and corr-demo's output."""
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
    """Yield the relative path and the file of each possible photo under a folder. No file is opened yet."""
    try:
        found = children(folder)
    except PermissionError:
        yield "", folder  # listing it as a file gets it reported as unreadable, and skipped
        return
    for child in found:
        # A link to a folder could lead into another class, so it is listed as a file and not followed.
        if child.is_dir() and not child.is_symlink():
            yield from ((f"{child.name}/{name}", file) for name, file in photos_under(child))
        elif suffix_of(child.name) not in _DOCUMENTS:
            yield child.name, child


def photo_folders(folder: Folder) -> dict[str, Folder]:
    """Return the subfolders that hold photos, by name."""
    found = children(folder)
    for child in found:
        is_file = names_a_photo(child.name) or suffix_of(child.name) in _DOCUMENTS
        if isinstance(child, Path) and not is_file and child.is_symlink() and not child.exists():
            raise CorrDemoError(
                f"{child} is a link to {child.readlink()}, which is not there; connect its drive, or remove the link"
            )
    return {child.name: child for child in found if child.is_dir() and _holds_photos(child)}


def _holds_photos(folder: Folder) -> bool:
    """Return whether a folder has any photo. If no suffix says so, look at the first bytes of a few files."""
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
        return True  # it will be reported as unreadable later


def photo_files(paths: Sequence[Path]) -> list[Path]:
    """Return the paths, with each folder replaced by the photos under it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif inside := [name for name, _ in photos_under(path)]:
            files += (path / name for name in sorted(inside))
        else:
            raise CorrDemoError(f"No photos in {path}")
    return files
