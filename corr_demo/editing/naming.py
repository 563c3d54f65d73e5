"""Find the class or the gallery photos that a person means."""

import os
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from unicodedata import category, normalize

from corr_demo.common.digests import file_digest
from corr_demo.common.spelling import label_spelling, some_names
from corr_demo.datasets.names import as_shown, labels_among
from corr_demo.datasets.objects import is_label, python_scalar
from corr_demo.datasets.paths import PathIndex
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.edits import photo_key
from corr_demo.gallery.gallery import Gallery

LONGEST_LABEL = 100
_SHORT_LABEL = 2  # in so few letters, as in a genotype, their case may matter

SourceName = str | os.PathLike[str]


def clean_label(typed: object) -> str:
    """Return a class's name as it is stored, or raise if it cannot be one."""
    if not isinstance(typed := python_scalar(typed), str | int | float | None):
        raise CorrDemoError(f"A label must be text or a number, not {type(typed).__name__}")
    label = " ".join(normalize("NFC", str(typed)).split())
    if not is_label(typed) or not label_spelling(label):
        raise CorrDemoError(f"A class needs a name, and {typed!r} stands for none")
    if len(label) > LONGEST_LABEL or any(category(each) in ("Cc", "Cs") for each in label):
        raise CorrDemoError(f"A class's name may have up to {LONGEST_LABEL} characters, and no control characters")
    return label


def class_for(typed: object, classes: Collection[str]) -> str:
    """Return the class that a label spells, or else the name of a new class."""
    if isinstance(typed, str) and typed in classes:
        return typed
    known = labels_among([label := clean_label(typed)], classes).get(label, label)
    if known != label and len(label) <= _SHORT_LABEL and label.isalpha():
        raise CorrDemoError(f"There is a class {known!r} already; spell {label!r} alike, or give it a longer name")
    return known


def classes_for(labels: Iterable[object], classes: Collection[str]) -> list[str]:
    """The same for several labels. Spellings of one new class all become the first of them."""
    known, found = dict.fromkeys(classes), []
    for label in labels:
        found.append(class_for(label, known))
        known[found[-1]] = None
    return found


def sources_named(names: Iterable[SourceName], gallery: Gallery) -> list[str]:
    """Find photos by their sources, by the ends of those, or by their original files."""
    index = gallery.index
    by_ending = cache(lambda: PathIndex(index.sources))

    def source_named(name: SourceName) -> str:
        if not isinstance(name, str | os.PathLike):
            raise CorrDemoError(f"A gallery photo is named by its source, as text, not by {type(name).__name__}")
        if (name := os.fspath(name)) in gallery.numbers:
            return name
        found = by_ending().find(as_shown(name))
        if os.path.isfile(name):  # noqa: PTH113  (it takes any text)
            key, hashes = photo_key(file_digest(Path(name))), gallery.photos.hashes
            same = [each for each, row in zip(index.sources, index.rows, strict=True) if hashes[row].startswith(key)]
            found = [each for each in same if each in found] or same
        elif found and not by_ending().ending_in(as_shown(name)):
            found = []  # only the file itself could show that a longer path is the same photo
        if not found:
            raise CorrDemoError(f"The gallery has no photo {as_shown(name)!r}")
        if len(found) > 1:
            raise CorrDemoError(f"{as_shown(name)!r} could be {some_names(found)}; name one of those")
        return found[0]

    return list(map(source_named, names))
