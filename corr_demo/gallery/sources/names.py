"""What classes and files are called."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import PurePosixPath
from unicodedata import normalize

from timm.data import ImageNetInfo

from corr_demo.spelling import label_spelling


def class_names(labels: Collection[str]) -> dict[str, str]:
    """CUB's `016.Painted_Bunting` reads as "Painted Bunting", and WordNet's `n02115641` as "dingo"."""
    names = {
        label: label[4:].replace("_", " ") if re.match(r"\d{3}\.[A-Z]", label) else normalize("NFC", label)
        for label in labels
    }
    if ids := {label for label in labels if re.fullmatch(r"n\d{8}", label)}:
        names |= _wordnet_names(ids)
    # Where only the numbers tell two classes apart, they have to stay.
    return names if len(set(names.values())) == len(names) else {label: label for label in labels}


@cache
def imagenet_names() -> list[str]:
    """In the order of a network's outputs."""
    names = _wordnet_names(set(_lemmas("imagenet-1k")))
    return [names[each] for each in _lemmas("imagenet-1k")]


def _wordnet_names(ids: set[str]) -> dict[str, str]:
    """Namesakes, such as ImageNet's two cranes, keep their ids, even in a test set that has only one of them."""
    usual, lemmas = _lemmas("imagenet-1k"), _lemmas("imagenet-22k") | _lemmas("imagenet-1k")
    ids = ids & lemmas.keys()
    counts = Counter(lemmas[each].casefold() for each in ids | usual.keys())
    return {each: lemmas[each] + f" ({each})" * (counts[lemmas[each].casefold()] > 1) for each in ids}


@cache
def _lemmas(subset: str) -> dict[str, str]:
    info = ImageNetInfo(subset)
    return {each: info.label_name_to_description(each).split(",")[0] for each in info.label_names()}


def labels_among(labels: Iterable[str], classes: Collection[str]) -> dict[str, str]:
    """The class for each label that has one, which may be typed otherwise or be a WordNet id."""
    by_spelling = {label_spelling(name): stored for stored, name in class_names(classes).items()}
    found = {label: label if label in classes else by_spelling.get(label_spelling(label)) for label in labels}
    return {label: stored for label, stored in found.items() if stored is not None}


def as_shown(name: str) -> str:
    """A file's name may not be UTF-8, and has to be shown all the same."""
    return os.fsencode(name).decode(errors="backslashreplace")


def group_named(cell: object) -> str:
    """Empty for any of the ways to write that a photo has no group, lest they all become one."""
    name = " ".join(label_spelling(str(cell)))
    return "" if name in ("none", "null", "na", "n/a", "#n/a", "nan", "-", "?") else name


def path_spelling(path: str) -> tuple[str, ...]:
    """What stays the same on Windows, macOS and Linux."""
    return PurePosixPath(normalize("NFC", path).casefold().replace("\\", "/")).parts
