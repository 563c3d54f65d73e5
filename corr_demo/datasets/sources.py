"""Find labelled photos in whatever form their owner has them. docs/sources.md lists the forms."""

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from corr_demo.common.hub import is_address
from corr_demo.common.spelling import some_names
from corr_demo.datasets import objects
from corr_demo.datasets.archives import open_archive
from corr_demo.datasets.cub import download_cub
from corr_demo.datasets.files import children, photos_under, suffix_of
from corr_demo.datasets.folders import list_folder
from corr_demo.datasets.names import as_shown, class_names
from corr_demo.datasets.parquet import list_hub_data_set
from corr_demo.datasets.photos import FROM_FOLDERS, Folder, LabelledPhoto, Listing, ListingOptions
from corr_demo.datasets.splits import Split, has_training_split
from corr_demo.datasets.spreadsheets import table_text
from corr_demo.datasets.table_files import TABLE_SUFFIXES
from corr_demo.datasets.tables import Table
from corr_demo.errors import CorrDemoError, NoLabelsError
from corr_demo.gallery.format import is_built

CREDITS_FILE = "CREDITS.csv"
_ENCODING = "encoding="

SourceLike = str | os.PathLike[str] | Iterable[Any]
"""A path or an address, (photo, label) pairs, or a DataFrame."""


class Source:
    """The labelled photos of a folder, archive, table, Hub data set or Python object, in a fixed order.

    `split` matters only if the source has splits. A gallery's `classes` help to tell a test set's class folders from
    its other folders.
    """

    def __init__(self, source: SourceLike, split: Split, classes: Collection[str] = ()) -> None:
        name, labels_from = name_of(source), None
        if not isinstance(source, str | os.PathLike):
            self._listing = objects.list_objects(source, split)
        elif is_address(name):
            self._listing = list_hub_data_set(name, split)
        else:
            place, labels_from = _open(name)
            self._listing = _list(place, ListingOptions(split, labels_from, classes))
        self.photos = _with_class_names(self._listing, name, labels_from)

    def summary(self) -> str:
        """Return a sentence that says what was found, and how the source was read."""
        classes = list(dict.fromkeys(photo.label for photo in self.photos if photo.label))
        sizes = f"{len(self.photos):,} photos in {len(classes):,} classes"
        return f"Found {sizes} ({some_names(classes)}) by {self._listing.how}"

    def credits(self) -> str:
        """Return the text of the source's table of authors and licences, or "" if it has none."""
        files = (file for folder in self._listing.folders for file in children(folder))
        tables = (file for file in files if file.name.lower() == CREDITS_FILE.lower() and file.is_file())
        return next((table_text(table.read_bytes(), table) for table in tables), "")


def name_of(source: SourceLike) -> str:
    """Return the name that messages use for a source."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else objects.NAME


def list_photos(source: SourceLike, split: Split, classes: Collection[str] = ()) -> list[LabelledPhoto]:
    return Source(source, split, classes).photos


def list_any_photos(source: SourceLike, classes: Collection[str] = ()) -> list[LabelledPhoto]:
    """List a source's test photos. A folder that has no splits gives all of its photos, with or without labels."""
    if is_address(name := name_of(source)) or not isinstance(source, str | os.PathLike):
        return list_photos(source, "test")
    place, labels_from = _open(name)
    try:
        listing = _list(place, ListingOptions("test", labels_from, classes))
    except NoLabelsError:
        if not place.is_dir() or not any(photos_under(place)):
            raise
        listing = Listing([], "")
    listed = {os.path.abspath(str(photo.path)) for photo in listing.photos}  # noqa: PTH100  (it may be in an archive)
    others = list(photos_under(place)) if place.is_dir() and not listing.is_split else []
    if not listing.photos:  # an unlabelled test set leaves out the training photos
        others = [(path, file) for path, file in others if not has_training_split(path.split("/")[:-1])] or others
    return _with_class_names(listing, name, labels_from) + [
        LabelledPhoto(file, as_shown(path), "")
        for path, file in others
        if os.path.abspath(str(file)) not in listed and not file.is_dir()  # noqa: PTH100
    ]


def _open(source: str) -> tuple[Folder, str | None]:
    """Return the folder or table that a source names, perhaps inside an archive, and its #option for the labels."""
    options: list[str] = []
    while "#" in Path(source).name[:-1] and not Path(source).expanduser().exists():
        source, _, option = source.rpartition("#")
        options.append(option)
    encoding = next((each.removeprefix(_ENCODING) for each in options if each.startswith(_ENCODING)), None)
    labels_from = next((each for each in options if not each.startswith(_ENCODING)), None)
    path = Path(source).expanduser()
    if source == "cub" and (is_built(path) or not any(path.glob("*/*"))):
        path = download_cub()
    if is_built(path):
        raise CorrDemoError(f"{path} is a gallery; name the labelled photos themselves")
    if suffix_of(path.name) == ".numbers":
        raise CorrDemoError(f"{path} is a Numbers document: export it to Excel or CSV, and name that file")
    if path.is_dir() or (path.is_file() and suffix_of(path.name) in TABLE_SUFFIXES):
        return path, labels_from
    if archive := next((each for each in (path, *path.parents) if each.is_file()), None):
        inner = open_archive(archive, encoding) / path.relative_to(archive).as_posix()
        if inner.is_dir() or inner.is_file():
            return inner, labels_from
    raise CorrDemoError(f"No folder of photos at {path}, and no archive or table")


def _list(place: Folder, wanted: ListingOptions) -> Listing:
    if place.is_dir():
        return list_folder(place, wanted)
    assert place.parent is not None
    return Table(place, place.parent, wanted.split).listing(wanted)


def _with_class_names(listing: Listing, source: str, labels_from: str | None) -> list[LabelledPhoto]:
    """Print the listing's notes, and return its photos with each label replaced by the name of its class."""
    for note in listing.notes:
        print(note, file=sys.stderr)
    names = class_names([photo.label for photo in listing.photos], source, as_written=labels_from == FROM_FOLDERS)
    return [replace(photo, label=names[photo.label]) for photo in listing.photos]
