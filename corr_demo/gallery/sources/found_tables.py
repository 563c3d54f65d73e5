"""The tables that lie in a source's folder, which may hold its labels or anything else."""

import os
import shlex
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from corr_demo.errors import CorrDemoError, NoLabelsError
from corr_demo.gallery.sources.files import children, photo_folders, stem_of, suffix_of
from corr_demo.gallery.sources.paths import PathIndex
from corr_demo.gallery.sources.photos import FROM_FOLDERS, FROM_NAMES, Folder, Listing, Request
from corr_demo.gallery.sources.splits import Split, by_preference, named_as_splits, split_among, split_name
from corr_demo.gallery.sources.tables import TABLE_SUFFIXES, Table
from corr_demo.spelling import is_missing, label_spelling

_NOT_LABELS = ("credits", "submission", "licen")  # in a table's name
_TABLE_FOLDERS = ("meta", "metadata", "labels", "annotations")
_MOST_TABLES = 50  # a folder with more has one for each photo


def list_table_in(folder: Folder, request: Request) -> Listing | None:
    """The photos of the one table that labels the split. None if the folder has no table for it."""
    if request.labels_from == FROM_NAMES:
        return None
    tables = _tables_in(folder, request.split)
    names = {table: stem_of(table.file.name) for table in tables}
    ranked = [*by_preference(names.values(), request.split), [name for name in names.values() if not split_name(name)]]
    problems = []
    for equals in ranked:
        listings = {}
        for table in (each for each in tables if names[each] in equals):
            try:
                listing = table.listing(request)
                is_split = listing.is_split or bool(split_name(names[table]))
                listings[table] = replace(listing, is_split=True) if is_split else _in_split(listing, folder, request)
            except CorrDemoError as problem:
                problems.append((table, problem))
        # A table with a mistake in it must not lose to one that merely reads.
        rivals = [*listings, *(table for table, problem in problems if not isinstance(problem, NoLabelsError))]
        if len(rivals) > 1:
            files = " or ".join(shlex.quote(str(table.file)) for table in rivals)
            raise CorrDemoError(f"{folder} holds several tables of labels; give {files} as the source")
        if rivals and not listings:
            raise next(problem for table, problem in problems if table in rivals)
        if listings:
            return listings[rivals[0]]
    if problems:
        raise problems[0][1]
    return None


def check_tables_agree(folder: Folder, listing: Listing, split: Split) -> None:
    """Folders whose photos have several labels in a table may be batches or days, rather than classes."""
    if not (tables := _tables_in(folder, split)):
        return
    folders = {photo.source: photo.label for photo in listing.photos}
    index = PathIndex(folders)
    for table in tables:
        if (named := split_name(stem_of(table.file.name))) and named.kind != split:
            continue
        labels = defaultdict(set)
        for path, label in table.sure_labels():
            if not is_missing(label) and len(found := index.find(path)) == 1:
                labels[folders[found[0]]].add(label_spelling(label))
        if mixed := [name for name, some in labels.items() if len(some) > 1]:
            raise CorrDemoError(
                f"{table.file} gives the photos in the folder {mixed[0]} different labels. Give "
                f"{shlex.quote(str(table.file))} as the source to go by the table, or "
                f"{shlex.quote(f'{listing.folders[0]}#{FROM_FOLDERS}')} to go by the folders"
            )


def _tables_in(folder: Folder, split: Split) -> list[Table]:
    homes = [folder, *(each for each in children(folder) if each.name.lower() in _TABLE_FOLDERS and each.is_dir())]
    tables = []
    for home in homes:
        files = [each for each in children(home) if suffix_of(each.name) in TABLE_SUFFIXES and each.is_file()]
        for file in files if len(files) <= _MOST_TABLES else ():
            if not any(word in file.name.lower() for word in _NOT_LABELS):
                with suppress(CorrDemoError, OSError):
                    tables.append(Table(file, folder, split))
    return [table for table in tables if table.lists_photos()]


def _in_split(listing: Listing, folder: Folder, request: Request) -> Listing:
    """A table for all the photos gives only those in the split's folder, where there are such folders."""
    inner = photo_folders(folder)
    tops = {name: os.path.abspath(str(inner[name])) + os.sep for name in named_as_splits(inner)}  # noqa: PTH100
    paths = {photo: os.path.abspath(str(photo.path)) for photo in listing.photos}  # noqa: PTH100
    held = {name: {photo for photo, path in paths.items() if path.startswith(top)} for name, top in tops.items()}
    if len(tops) < 2 or not any(held.values()):
        return listing
    name = split_among((name for name in held if held[name]), request.split, folder)
    elsewhere = {photo for other, photos in held.items() if other != name for photo in photos}
    photos = [photo for photo in listing.photos if photo not in elsewhere]
    return replace(listing, photos=photos, how=f"{listing.how}, for the photos in {name}", is_split=True)
