"""Finding labelled photos, in whatever form their owner has them. docs/sources.md lists the forms."""

import os
from dataclasses import replace
from pathlib import Path

from corr_demo.errors import CorrDemoError
from corr_demo.gallery.format import is_built
from corr_demo.gallery.sources.archives import open_archive
from corr_demo.gallery.sources.cub import download_cub
from corr_demo.gallery.sources.folders import has_classes, list_folder, loose_photos, unwrapped
from corr_demo.gallery.sources.names import class_names
from corr_demo.gallery.sources.parquet import list_hub_data_set
from corr_demo.gallery.sources.photos import Folder, LabelledPhoto, Split
from corr_demo.gallery.sources.tables import list_table
from corr_demo.hub import is_address
from corr_demo.spreadsheets import table_text

CREDITS_FILE = "CREDITS.csv"


class Source:
    """Its `photos` come in a fixed order. `split` matters only where the source has splits."""

    def __init__(self, source: str | os.PathLike[str], split: Split) -> None:
        found, self._tops = _list(os.fspath(source), split)
        names = class_names({photo.label for photo in found})
        self.photos = [replace(photo, label=names[photo.label]) for photo in found]

    def credits(self) -> str:
        """Its table of authors and licences, or nothing where it has none."""
        tables = (top / CREDITS_FILE for top in self._tops)
        return next((table_text(table.read_bytes(), table) for table in tables if table.is_file()), "")


def _list(source: str, split: Split) -> tuple[list[LabelledPhoto], list[Folder]]:
    """The photos, and the folders that could hold their credits."""
    if is_address(source):
        return list_hub_data_set(source, split), []
    path = Path(source).expanduser()
    if source == "cub" and (is_built(path) or not any(path.glob("*/*"))):
        path = download_cub()
    if is_built(path):
        raise CorrDemoError(f"{path} is a gallery; name the labelled photos themselves")
    if path.is_dir():
        return list_folder(path, split), [path]
    if not path.is_file():
        raise CorrDemoError(f"No folder of photos at {path}, and no archive or table")
    if path.suffix.lower() in (".csv", ".tsv", ".tab", ".txt"):
        return list_table(path, split), [path.parent]
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise CorrDemoError(f'{path} is a workbook: save its sheet as "CSV UTF-8", and name that file')
    inner = unwrapped(outer := open_archive(path))
    return list_folder(inner, split), [inner, outer]


def list_photos(source: str | os.PathLike[str], split: Split) -> list[LabelledPhoto]:
    return Source(source, split).photos


def list_any_photos(source: str | os.PathLike[str]) -> list[LabelledPhoto]:
    """A source's test photos, and without labels those that lie in a folder itself."""
    folder = Path(source).expanduser()
    loose = loose_photos(folder) if folder.is_dir() else []
    return loose + (list_photos(source, "test") if not loose or has_classes(folder) else [])
