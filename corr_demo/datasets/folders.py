"""Work out what a folder holds: class folders, split folders, a wrapper around those, or photos with a table."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import islice
from statistics import median

from corr_demo.common.spelling import label_spelling, some_names
from corr_demo.datasets.cub import cub_sources, is_cub
from corr_demo.datasets.files import children, names_a_photo, photo_folders, photos_under, stem_of
from corr_demo.datasets.found_tables import apply_tables, list_table_in
from corr_demo.datasets.names import as_shown, check_decoded, labels_among
from corr_demo.datasets.photos import FROM_FOLDERS, FROM_NAMES, Folder, LabelledPhoto, Listing, ListingOptions
from corr_demo.datasets.splits import SplitName, by_preference, has_training_split, named_as_splits, split_among
from corr_demo.errors import CorrDemoError, NoLabelsError, UnclearLabelsError

_IMAGES = re.compile(r"(jpeg)?(images?|imgs?)|photos|pictures", re.IGNORECASE)
_EXTRA_FOLDERS = re.compile(
    r"(annotation|label|mask|segmentation|thumbnail|sample|example|figure|plot|doc|output|result)s?|meta(data)?",
    re.IGNORECASE,
)
"""Names of folders that hold pictures but are not classes, such as a data set's masks."""
_LABEL_AND_NUMBER = re.compile(r"(.*?[^\W_])(?:[ ._-]+|(?<!\d))\(?\d+\)?")


def list_folder(folder: Folder, wanted: ListingOptions) -> Listing:
    """List a folder's labelled photos. The labels come from subfolders if possible, and otherwise from a table."""
    if is_cub(folder):
        root = folder / "images"
        files = {source: root / source for source in cub_sources(folder, wanted.split).values()}
        return Listing(_by_first_folder(files), f"CUB's {wanted.split} split", is_split=True, folders=(folder,))
    if wanted.labels_from == FROM_FOLDERS:
        return _class_folders(folder, photo_folders(folder))
    if wanted.column and (by_table := list_table_in(folder, wanted)):
        return by_table
    try:
        listing = _by_folders(folder, wanted)
    except NoLabelsError:
        if not (by_table := list_table_in(folder, wanted)):
            raise
        return by_table
    if len({photo.label for photo in listing.photos}) < 2:
        listing = list_table_in(folder, wanted) or listing
    elif not wanted.labels_from:
        listing = apply_tables(folder, listing, wanted.split)
    return replace(listing, folders=(*listing.folders, folder))


def _by_folders(folder: Folder, wanted: ListingOptions) -> Listing:
    """List photos by the folder's layout, trying known classes first, then split folders, then class folders."""
    found = photo_folders(folder)
    if found and not wanted.labels_from and len(labels_among(found, wanted.classes)) == len(found):
        return _class_folders(folder, found)
    inner = _without_extras(folder, found)
    named = named_as_splits(inner)
    if _are_splits(inner, named):
        return _list_split(folder, {name: inner[name] for name in named}, wanted)
    apart = {name: inner[name] for name in named if _is_no_class(name, inner, named[name])}
    if wanted.split == "test" and by_preference(apart, "test") and any(map(photo_folders, apart.values())):
        return _list_split(folder, apart, wanted)
    classes = {name: each for name, each in inner.items() if name not in apart}
    listing = _without_splits(folder, classes, wanted)
    left_out = sorted(found.keys() - classes.keys())
    return replace(listing, how=f"{listing.how}, without {some_names(left_out)}") if left_out else listing


def _without_extras(folder: Folder, inner: Mapping[str, Folder]) -> Mapping[str, Folder]:
    """Drop the folders of masks and the like that lie beside images or splits, and a nested copy of the folder."""
    rest = {name: each for name, each in inner.items() if not _EXTRA_FOLDERS.fullmatch(name)}
    has_splits = named_as_splits(rest).keys() == rest.keys() and (
        len(rest) > 1 or any(map(photo_folders, rest.values()))
    )
    if rest and (has_splits or (len(rest) == 1 and _IMAGES.fullmatch(min(rest)))):
        return rest
    is_doubled = folder.name in inner and len(_classes_in(inner[folder.name]) & set(map(label_spelling, inner))) > 1
    return {name: each for name, each in inner.items() if not (is_doubled and name == folder.name)}


def _are_splits(inner: Mapping[str, Folder], named: Mapping[str, SplitName]) -> bool:
    """Return whether the `named` folders are splits. Among other folders, `train` or `test` could also be a class."""
    others, kinds = len(inner) - len(named), {each.kind for each in named.values()}
    if not others:
        return bool(kinds - {"unlabelled"})
    classes = {name: _classes_in(inner[name]) for name in named}
    if any(count > 1 for count in Counter(each for some in classes.values() for each in some).values()):
        return True
    if nested := [each for name, each in named.items() if each.kind == "train" and len(classes[name]) > 1]:
        return any(each.has_filler for each in nested)
    return {"train", "test"} <= kinds and (others < 2 or any(each.has_filler for each in named.values()))


def _is_no_class(name: str, inner: Mapping[str, Folder], spelt: SplitName) -> bool:
    """Return whether a folder that lies among the classes really holds unlabelled photos or the test set."""
    repeats_classes = _classes_in(inner[name]) & {label_spelling(each) for each in inner if each != name}
    return spelt.kind == "unlabelled" or (spelt.kind == "test" and bool(spelt.has_filler or repeats_classes))


def _without_splits(folder: Folder, inner: Mapping[str, Folder], wanted: ListingOptions) -> Listing:
    """List a folder that has no splits: by its only subfolder, by its file names, or by its class folders."""
    if len(inner) == 1:
        [(name, only)] = inner.items()
        if _is_a_wrapper(only) or _IMAGES.fullmatch(name) or name.lower() == "unknown":
            return list_folder(only, wanted)
        if by_table := list_table_in(only, wanted):
            return by_table
    if wanted.labels_from == FROM_NAMES:
        return _by_names(folder)
    if wanted.column:
        raise NoLabelsError(f"{folder} has no table for the column {wanted.column!r}; or use #folders or #names")
    if len(inner) == 1 and wanted.split == "train" and len(_labels_in_names(folder)) > 1:
        raise _no_labels_error(folder)
    likely = [name for name in inner if not _EXTRA_FOLDERS.fullmatch(name)]
    for name in likely:
        if len(inner) > 1 and (len(likely) == 1 or _IMAGES.fullmatch(name) or has_training_split([name])):
            _check_is_a_class(folder, inner, name)
    return _class_folders(folder, inner)


def _is_a_wrapper(folder: Folder) -> bool:
    """Return whether a folder only wraps other folders, which means that at least half of its photos are in them."""
    own = sum(names_a_photo(child.name) for child in children(folder))
    return bool(photo_folders(folder)) and len(list(islice(photos_under(folder), 2 * own))) == 2 * own


def _check_is_a_class(folder: Folder, inner: Mapping[str, Folder], name: str) -> None:
    """Raise if the subfolder `name` could be either one class or the parent of all the classes.

    A folder with subfolders of its own counts as a class only beside several others of about its size.
    """
    if len(within := photo_folders(inner[name])) < 2:
        return
    others = inner.keys() - named_as_splits(inner) - {name}
    size, *sizes = (sum(1 for _ in photos_under(inner[each])) for each in (name, *others))
    if len(sizes) < 2 or size > 2 * median(sizes):
        raise CorrDemoError(
            f"In {folder}, the classes could be {_in_brackets(within)}, or {_in_brackets(inner)}. Give "
            f"{shlex.quote(str(inner[name]))} as the source for the first, or "
            f"{shlex.quote(f'{folder}#{FROM_FOLDERS}')} for the second"
        )


def _list_split(folder: Folder, splits: Mapping[str, Folder], wanted: ListingOptions) -> Listing:
    """List the most preferred folder for the wanted split that has labels."""
    split_among(splits, wanted.split, folder)  # raises if the split is missing or ambiguous
    trained = {each for names in by_preference(splits, "train") for each in _classes_in(splits[names[0]])}
    problems = []
    for names in by_preference(splits, wanted.split):
        name = split_among(names, wanted.split, folder)
        try:
            listing = list_folder(splits[name], wanted)
        except NoLabelsError as problem:
            problems.append(problem)
            continue
        labels = {label_spelling(label) for label in {photo.label for photo in listing.photos}}
        if len(labels) > 1 or len(trained) < 2 or labels <= trained:
            return replace(listing, how=f"{listing.how}, as the {wanted.split} split", is_split=True)
        problems.append(NoLabelsError(f"No labelled photos in {splits[name]}: its one folder is none of the classes"))
    raise next((problem for problem in problems if isinstance(problem, UnclearLabelsError)), problems[0])


def _class_folders(folder: Folder, classes: Mapping[str, Folder]) -> Listing:
    if not classes:
        raise _no_labels_error(folder)
    check_decoded(classes, folder)
    files = {f"{label}/{name}": file for label, each in classes.items() for name, file in photos_under(each)}
    return Listing(_by_first_folder(files), f"the class folders in {folder}", folders=(folder,))


def _by_first_folder(files: Mapping[str, Folder]) -> list[LabelledPhoto]:
    return [LabelledPhoto(files[name], as_shown(name), as_shown(name).split("/")[0]) for name in sorted(files)]


def _by_names(folder: Folder) -> Listing:
    """List photos whose file names are a label and a number, such as `cat.1.jpg`."""
    photos = []
    for name, file in photos_under(folder):
        if not (found := _LABEL_AND_NUMBER.fullmatch(stem_of(file.name))):
            raise CorrDemoError(f"{file} is not named as a label and a number, such as cat.1.jpg; rename it")
        check_decoded([found[1]], folder)
        photos.append(LabelledPhoto(file, as_shown(name), found[1]))
    if not photos:
        raise NoLabelsError(f"No photos in {folder}")
    return Listing(photos, f"the labels in the file names in {folder}")


def _no_labels_error(folder: Folder) -> NoLabelsError:
    """Return the error for a folder without labels.

    File names are only suggested as labels, never used unasked, since IMG_1 and DSC_1 would look like two classes.
    """
    message = (
        f"No labelled photos in {folder}: "
        "it should hold one folder of photos for each class, or a table of paths and labels"
    )
    if len(labels := _labels_in_names(folder)) > 1:
        source = shlex.quote(f"{folder}#{FROM_NAMES}")
        return UnclearLabelsError(
            f"{message}. If the file names give the classes {_in_brackets(labels)}, give {source} as the source"
        )
    return NoLabelsError(f"{message}. `corr-demo label` helps to label a pile of photos")


def _labels_in_names(folder: Folder) -> list[str]:
    found = [_LABEL_AND_NUMBER.fullmatch(stem_of(file.name)) for _, file in photos_under(folder)]
    return sorted({each[1] for each in found if each}) if all(found) else []


def _classes_in(folder: Folder) -> set[tuple[str, ...]]:
    return set(map(label_spelling, photo_folders(folder)))


def _in_brackets(names: Collection[str]) -> str:
    return f"({some_names(list(map(as_shown, names)))})"
