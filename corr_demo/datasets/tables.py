"""List the photos in a table of paths and labels."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import PurePath

from corr_demo.common.spelling import is_missing, label_spelling
from corr_demo.datasets.files import names_a_photo, stem_of
from corr_demo.datasets.names import as_shown, group_named
from corr_demo.datasets.paths import locate_files
from corr_demo.datasets.photos import Folder, LabelledPhoto, Listing, ListingOptions
from corr_demo.datasets.records import Columns, Record, read_columns
from corr_demo.datasets.splits import Split, split_among, split_name
from corr_demo.datasets.table_files import likeness, read_rows
from corr_demo.errors import CorrDemoError, NoLabelsError

_OUR_COLUMNS = {"runner_up_confidence", "neighbor_1", "ai_confidence"}  # headings in corr-demo's own output
_SEVERAL_LABELS = re.compile(r"[\[{].*[\"',].*[\]}]")  # a list, as JSON or Python writes it

Records = dict[int, Record]


class Table:
    """A table file whose paths are relative to `home`. In a workbook, only the sheet for the `split` is read."""

    def __init__(self, file: Folder, home: Folder, split: Split) -> None:
        self.file, self.stem, self._home = file, stem_of(file.name), home
        self._rows, self._named = read_rows(file, split)

    def is_our_output(self) -> bool:
        return bool(_OUR_COLUMNS.intersection(next(iter(self._rows.values()), [])))

    def lists_photos(self, *, trusted: bool) -> bool:
        """Return whether the table labels photos, as opposed to holding notes, class names or a value per photo.

        Numbers under an unknown heading count as labels only if the table is `trusted` to have labels.
        """
        photos, has_header = likeness(self._rows)
        if not (columns := self._columns):
            return bool(photos)  # keep it, so that its problem is reported
        labels = [record.label for record in columns.records.values()]
        if columns.is_guess and not trusted and all(re.fullmatch(r"[\d.,-]*", label) for label in labels):
            return False
        repeats = len(set(labels)) < len(labels)
        if not photos:  # without file names, its ids could just as well number the classes
            return has_header and repeats
        return repeats or trusted or (has_header and not columns.is_guess)

    def labels(self, *, trusted: bool) -> list[tuple[str, str]]:
        """Return (path, label) pairs, provided that the table clearly has labels or is `trusted` to have them."""
        columns = self._columns
        records = columns.records.values() if columns and (trusted or not columns.is_guess) else ()
        return [(record.path, record.label) for record in records]

    def paths(self) -> list[str]:
        """Return the paths in a table with labels, or the first cell of each row in a plain list."""
        return [path for path, _ in self.labels(trusted=True)] or [row[0] for row in self._rows.values()]

    def paths_in(self, split: Split) -> list[str]:
        """Return the paths in a split, or an empty list if no column gives the splits."""
        with suppress(CorrDemoError):
            records, name = _split_rows(self._columns.records if self._columns else {}, split, self.file)
            return [record.path for record in records.values()] if name else []
        return []

    def listing(self, wanted: ListingOptions) -> Listing:
        columns = read_columns(self._rows, self.file, wanted.labels_from)
        records = {number: record for number, record in columns.records.items() if record.path or record.label}
        for number, record in records.items():
            if set("\r\n\0") & set(record.path + record.label):
                raise CorrDemoError(
                    f"Row {number} of {self.file} has a line break in a cell, or a quote that is never closed"
                )
        records, split = _split_rows(records, wanted.split, self.file)
        if not any(record.path and record.label for record in records.values()):
            raise NoLabelsError(f"No labelled photos in {self.file}")
        cells = [record.path for record in records.values() if record.path]
        files = locate_files(cells, self._home, split_name(split or self._named), self.file)
        kept = _photo_rows(records, files, self.file)
        notes = [f"Ignored row {number} of {self.file}, which names no photo" for number in records.keys() - kept]
        how = f"the table {self.file} ({columns.how}{f'; the split {split}' if split else ''})"
        how += f", with the photos in {_common_folder(files.values())}"
        return Listing(self._photos(kept, files), how, tuple(notes), is_split=bool(split), folders=(self._home,))

    @cached_property
    def _columns(self) -> Columns | None:
        with suppress(CorrDemoError):
            return read_columns(self._rows, self.file)
        return None

    def _photos(self, records: Records, files: dict[str, Folder]) -> list[LabelledPhoto]:
        # Sources omit the folder that all photos share, so that a gallery does not reveal where its owner keeps them.
        parts = {cell: PurePath(str(file)).parts for cell, file in files.items()}
        shared = len(_common_folder(files.values()).parts)
        photos: dict[Folder, tuple[int, LabelledPhoto]] = {}
        for number, (cell, label, group, _) in records.items():
            file = files.get(cell) or self._home / cell  # a missing file is reported when it is read
            source = as_shown("/".join(parts[cell][shared:])) if cell in files else cell
            photo = LabelledPhoto(file, source, label, group_named(group))
            first, same = photos.setdefault(file, (number, photo))
            if (label_spelling(same.label), same.group) != (label_spelling(label), photo.group):
                what = "labels" if same.group == photo.group else "groups"
                raise CorrDemoError(
                    f"Rows {first} and {number} of {self.file} give {source} different {what}; keep one"
                )
        return sorted((photo for _, photo in photos.values()), key=lambda photo: photo.source)


def _common_folder(files: Iterable[Folder]) -> PurePath:
    levels = zip(*(PurePath(folder).parts for folder in {str(file.parent) for file in files}), strict=False)
    return PurePath(*(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)))


def _split_rows(records: Records, split: Split, table: object) -> tuple[Records, str | None]:
    """Return the records of the wanted split, and its name in the table. Without splits, return all and None."""
    splits = {number: record.split.lower() for number, record in records.items() if record.split is not None}
    if not splits:
        return records, None
    for number, name in splits.items():
        is_note = not name and not (records[number].label and names_a_photo(records[number].path))
        if not is_note and not ((found := split_name(name)) and not found.rest):
            raise CorrDemoError(
                f"Row {number} of {table} has the split {name!r}; use train, val or test, or rename that column"
            )
    labelled = {name for number, name in splits.items() if name and not is_missing(records[number].label)}
    wanted = split_among(labelled, split, table)
    return {number: record for number, record in records.items() if splits[number] in (wanted, "")}, wanted


def _photo_rows(records: Records, files: dict[str, Folder], table: object) -> Records:
    """Keep the rows that name photos, dropping notes and totals.

    A photo without a label is an error, since it could either be unlabelled or lie under a merged cell.
    """
    kept, has_suffixes = {}, any(names_a_photo(record.path) for record in records.values())
    first, sizes = min(records), Counter(record.label for record in records.values())
    for number, record in records.items():
        path, label = record.path, record.label
        if number == first and path not in files and not has_suffixes and sizes[label] == 1:
            continue  # this row is a header whose words we do not know
        is_photo = path in files or names_a_photo(path)
        if is_photo and is_missing(label):
            found = f", only {label}" if label else ""
            raise CorrDemoError(
                f"Row {number} of {table} has no label for {path}{found}; give it one, or remove the row"
            )
        if is_photo and _SEVERAL_LABELS.fullmatch(label):
            raise CorrDemoError(f"Row {number} of {table} has the labels {label}; a photo takes one")
        if is_photo or (path and not is_missing(label) and (not has_suffixes or re.search(r"\.\w+$|[/\\]", path))):
            kept[number] = record
    return kept
