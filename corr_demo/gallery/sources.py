"""Finding labelled photos: a folder of class folders, or CUB's layout."""

import os
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.format import own_files
from corr_demo.images import Photo, open_photo

Split = Literal["train", "test"]

CREDITS_FILE = "CREDITS.csv"
_SPLIT_FOLDERS = {"train": ["train"], "test": ["test", "val", "valid", "validation"]}
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    source: str  # its path under the folder of classes
    label: str


def list_photos(folder: Path, split: Split) -> list[LabelledPhoto]:
    """The photos of a source, in a fixed order. `split` matters only where the source has splits."""
    if not folder.is_dir():
        raise CorrDemoError(f"No folder of photos at {folder}")
    if (folder / "train_test_split.txt").is_file():
        root, sources = folder / "images", sorted(cub_sources(folder, split).values())
    else:
        root = _split_folder(folder, split)
        sources = sorted(path.relative_to(root).as_posix() for group in _class_folders(root) for path in _files(group))
    if not sources:
        raise CorrDemoError(f"No labelled photos in {root}: it should hold one folder of photos for each class")
    # A name from an old archive may not be UTF-8, and has to be shown all the same.
    paths = {os.fsencode(source).decode(errors="backslashreplace"): root / source for source in sources}
    labels = _labels({source.split("/")[0] for source in paths})
    return [LabelledPhoto(path, source, labels[source.split("/")[0]]) for source, path in paths.items()]


def read_credits(folder: Path) -> str:
    """The source's table of authors and licences, or nothing where it has none."""
    path = folder / CREDITS_FILE
    try:
        return path.read_text("utf-8-sig") if path.is_file() else ""
    except UnicodeDecodeError as error:
        raise CorrDemoError(f'Cannot read {path}: save it as "CSV UTF-8"') from error


def spread_sample(photos: Sequence[LabelledPhoto], limit: int | None) -> list[LabelledPhoto]:
    """A seeded sample that takes a photo from each class in turn."""
    if limit is not None and limit < 1:
        raise CorrDemoError(f"The limit must be at least 1, not {limit}")
    by_class = defaultdict(list)
    for photo in random.Random(0).sample(photos, len(photos)):
        by_class[photo.label].append(photo)
    return [photo for turn in zip_longest(*by_class.values()) for photo in turn if photo][:limit]


def readable_photos(photos: Sequence[LabelledPhoto], task: str) -> Iterator[tuple[LabelledPhoto, Photo]]:
    """Decode each in turn, with progress on standard error. One that cannot be read is named there and skipped."""
    for labelled in tqdm(photos, task, unit="photo"):
        try:
            yield labelled, open_photo(labelled.path)
        except CorrDemoError as error:
            tqdm.write(f"Skipped. {error}", file=sys.stderr)


def cub_sources(folder: Path, split: Split) -> dict[str, str]:
    """CUB's image ids in one split, each with its path under `images`."""
    sources, in_training = (_cub_table(folder / name) for name in ("images.txt", "train_test_split.txt"))
    if not sources or sources.keys() != in_training.keys():
        raise CorrDemoError(f"images.txt and train_test_split.txt in {folder} must list the same image ids")
    flag = "1" if split == "train" else "0"
    return {image_id: source for image_id, source in sources.items() if in_training[image_id] == flag}


def _cub_table(path: Path) -> dict[str, str]:
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
        return dict(line.split(maxsplit=1) for line in lines if line)
    except (OSError, ValueError) as error:
        raise CorrDemoError(f"Cannot read {path} as lines of an image id and a value: {first_line(error)}") from error


def _split_folder(folder: Path, split: Split) -> Path:
    """The split's own folder, where `folder` holds splits of class folders rather than classes."""
    children = {child.name.lower(): child for child in _class_folders(folder)}
    known = {name for names in _SPLIT_FOLDERS.values() for name in names}
    splits = {name for name in children.keys() & known if _class_folders(children[name])}
    if len(splits) < 2 and not (splits and children.keys() <= known):  # `train` alone could well be a class
        return folder
    for name in _SPLIT_FOLDERS[split]:
        if name in children:
            return children[name]
    raise CorrDemoError(f"{folder} has no {split} split; name the folder that holds the class folders")


def _is_wanted(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER


def _class_folders(folder: Path) -> list[Path]:
    children = (child for child in folder.iterdir() if child.is_dir() and _is_wanted(child.name))
    return [child for child in children if not any(own_files(child))]  # a gallery built inside its source is no class


def _files(folder: Path) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = filter(_is_wanted, subfolders)
        # A link to a folder can lead to another class. Listed as a file, it is reported and skipped.
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in names + links if _is_wanted(name))


def _labels(folder_names: set[str]) -> dict[str, str]:
    """A class is named by its folder, except that CUB's `016.Painted_Bunting` reads as "Painted Bunting"."""
    readable = {name: name[4:].replace("_", " ") if re.match(r"\d{3}\.[A-Z]", name) else name for name in folder_names}
    # Where only the numbers tell two classes apart, they have to stay.
    return readable if len(set(readable.values())) == len(readable) else {name: name for name in folder_names}
