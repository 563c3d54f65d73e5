"""Find the tables in a source's folder, and work out which of them hold its labels or splits."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from corr_demo.common.spelling import is_missing, label_spelling
from corr_demo.datasets.files import children, photo_folders, suffix_of
from corr_demo.datasets.paths import TABLE_FOLDERS, PathIndex
from corr_demo.datasets.photos import FROM_FOLDERS, FROM_NAMES, Folder, LabelledPhoto, Listing, ListingOptions
from corr_demo.datasets.splits import Split, by_preference, named_as_splits, split_among, split_name
from corr_demo.datasets.table_files import TABLE_SUFFIXES
from corr_demo.datasets.tables import Table
from corr_demo.errors import CorrDemoError, NoLabelsError

_NOT_LABELS = re.compile("credits|submission|licen", re.IGNORECASE)  # this and the next are matched against file names
_LABELS = re.compile("label|class|annot|truth|train|metadata", re.IGNORECASE)
_MOST_TABLES = 50  # a folder with more probably has an annotation file for each photo


def list_table_in(folder: Folder, wanted: ListingOptions) -> Listing | None:
    """List the photos of the one table in the folder that labels the split. Return None if there is no such table."""
    if wanted.labels_from == FROM_NAMES:
        return None
    tables = [
        table
        for table in _tables_in(folder, wanted.split)
        if table.lists_photos(trusted=bool(wanted.column or _LABELS.search(table.file.name)))
    ]
    stems = [table.stem for table in tables]
    for_any_split = [stem for stem in stems if not split_name(stem)]
    unlabelled = []
    for same_rank in (*by_preference(stems, wanted.split), for_any_split):
        outcomes: dict[Table, Listing | CorrDemoError] = {}
        for table in (table for table in tables if table.stem in same_rank):
            try:
                outcomes[table] = _listing_of(table, folder, wanted)
            except NoLabelsError as problem:
                unlabelled.append(problem)
            except CorrDemoError as problem:  # a faulty table still counts, or another would silently be used
                outcomes[table] = problem
        if len(outcomes) > 1:
            files = " or ".join(shlex.quote(str(table.file)) for table in outcomes)
            raise CorrDemoError(f"{folder} holds several tables of labels; give {files} as the source")
        for outcome in outcomes.values():
            if isinstance(outcome, CorrDemoError):
                raise outcome
            return outcome
    if unlabelled:
        raise unlabelled[0]
    return None


def apply_tables(folder: Folder, listing: Listing, split: Split) -> Listing:
    """Narrow the photos of class folders to one split, if tables beside them list the splits as Food-101's do."""
    if not (tables := _tables_in(folder, split)):
        return listing
    photos = {photo.source: photo for photo in listing.photos}
    index = PathIndex(photos)
    kinds = {table.stem: name.kind for table in tables if (name := split_name(table.stem))}
    for table in tables:
        if kinds.get(table.stem, split) == split:
            _check_agrees(table, listing, photos, index)
    if listing.is_split:
        return listing
    has_lists = {"train", "test"} <= set(kinds.values())
    lists = [table for same_rank in by_preference(kinds, split) for table in tables if table.stem in same_rank]
    for table in lists if has_lists else tables:
        paths = table.paths() if has_lists else table.paths_in(split)
        sources = {found[0] for path in paths if len(found := index.find(path)) == 1}
        if 2 * len(sources) > len(paths):
            how = f"{listing.how}, as far as {table.file} lists them for the {split} split"
            return replace(listing, photos=[photos[each] for each in photos if each in sources], how=how, is_split=True)
    return listing


def _check_agrees(table: Table, listing: Listing, photos: Mapping[str, LabelledPhoto], index: PathIndex) -> None:
    """Raise if a table gives one folder's photos different labels, since the folders may then be batches or days."""
    labels = defaultdict(set)
    for path, label in table.labels(trusted=bool(_LABELS.search(table.file.name))):
        folders = [photos[source].label for source in index.find(path)]
        if not is_missing(label) and len(set(map(label_spelling, folders))) == 1:
            labels[folders[0]].add(label_spelling(label))
    if mixed := [name for name, some in labels.items() if len(some) > 1]:
        raise CorrDemoError(
            f"{table.file} gives the photos in the folder {mixed[0]} different labels. Give "
            f"{shlex.quote(str(table.file))} as the source to go by the table, or "
            f"{shlex.quote(f'{listing.folders[0]}#{FROM_FOLDERS}')} to go by the folders"
        )


def _tables_in(folder: Folder, split: Split) -> list[Table]:
    """Read the tables in a folder and in its metadata folders.

    An unreadable table is skipped, unless its name suggests labels and it is not a .txt file.
    """
    homes = [folder, *(each for each in children(folder) if each.name.lower() in TABLE_FOLDERS and each.is_dir())]
    tables = []
    for home in homes:
        files = [each for each in children(home) if suffix_of(each.name) in TABLE_SUFFIXES and each.is_file()]
        if len(files) > _MOST_TABLES:
            continue
        for file in (each for each in files if not _NOT_LABELS.search(each.name)):
            try:
                tables.append(Table(file, folder, split))
            except (CorrDemoError, OSError) as error:
                if _LABELS.search(file.name) and suffix_of(file.name) != ".txt":
                    raise CorrDemoError(
                        f"{error}. To go by class folders, add #{FROM_FOLDERS} to the source"
                    ) from error
    return [table for table in tables if not table.is_our_output()]


def _listing_of(table: Table, folder: Folder, wanted: ListingOptions) -> Listing:
    listing = table.listing(wanted)
    if listing.is_split or split_name(table.stem):
        return replace(listing, is_split=True)
    return _in_split_folder(listing, folder, wanted)


def _in_split_folder(listing: Listing, folder: Folder, wanted: ListingOptions) -> Listing:
    """Drop the photos that lie in the folders of other splits, for a table that lists all splits together."""
    inner = photo_folders(folder)
    tops = {name: os.path.abspath(str(inner[name])) + os.sep for name in named_as_splits(inner)}  # noqa: PTH100
    if len(tops) < 2:
        return listing
    paths = {photo: os.path.abspath(str(photo.path)) for photo in listing.photos}  # noqa: PTH100
    held = {name: {photo for photo, path in paths.items() if path.startswith(top)} for name, top in tops.items()}
    if not any(held.values()):
        return listing
    name = split_among((name for name in held if held[name]), wanted.split, folder)
    elsewhere = {photo for other, photos in held.items() if other != name for photo in photos}
    photos = [photo for photo in listing.photos if photo not in elsewhere]
    return replace(listing, photos=photos, how=f"{listing.how}, for the photos in {name}", is_split=True)
