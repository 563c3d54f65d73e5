"""Normalise the names of classes, groups and files."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from timm.data import ImageNetInfo

from corr_demo.common.spelling import is_missing, label_spelling
from corr_demo.errors import CorrDemoError

_NUMBERED = re.compile(r"(\d{3})\.([A-Z].*)")
_CUB_CLASSES = 200
_OLD_ENCODINGS = {
    "gbk": "Chinese",
    "cp932": "Japanese",
    "cp949": "Korean",
    "cp866": "Russian",
    "cp850": "Western",
    "utf-8": "Unicode",
}


def class_names(labels: Sequence[str], source: object, *, as_written: bool = False) -> dict[str, str]:
    """Map each label to the name of its class, given one label for every photo. All kinds of source use this rule.

    Labels that differ only in spelling, such as "Gull" and "gull", become one class under the commonest spelling.
    Labels that may or may not be the same class are refused, unless `as_written` says to keep them apart.
    """
    counts = Counter(labels)
    readable = _readable_names(counts)
    spellings: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        if label and is_missing(label) and not as_written:
            raise CorrDemoError(f"{source} has the label {label!r}, which stands for no label; rename or remove it")
        spellings[label_spelling(readable[label])][readable[label]] += count
    doubtful = _ambiguous_labels(spellings)
    if doubtful and not as_written:
        first, second, *_ = doubtful
        raise CorrDemoError(
            f"{source} has the labels {first!r} and {second!r}; spell them alike, or rename one. "
            "If they are folders of different classes, add #folders to the source"
        )
    usual = {key: _commonest_spelling(some) for key, some in spellings.items()}
    for key, some in spellings.items():
        if others := sorted(some.keys() - {usual[key], *doubtful}):
            print(f"Reading {' and '.join(map(repr, others))} as {usual[key]!r}", file=sys.stderr)
    return {label: name if name in doubtful else usual[label_spelling(name)] for label, name in readable.items()}


def _commonest_spelling(spellings: Counter[str]) -> str:
    """Return the commonest spelling, except that a whole number such as 1 always beats 1.0."""
    return min(spellings, key=lambda name: (not name.isdecimal(), -spellings[name], name))


def _ambiguous_labels(spellings: Mapping[tuple[str, ...], Collection[str]]) -> list[str]:
    """Return the labels that may or may not be the same class.

    Case can matter in a short label such as a genotype, and a spreadsheet may have turned 007 into 7.
    """
    alike: dict[Decimal | str, list[str]] = defaultdict(list)
    for key, names in spellings.items():
        if re.fullmatch(r"-?\d+(\.\d+)?", text := " ".join(key)):
            alike[Decimal(text)].append(min(names))
        elif len(text) <= 2:
            alike[text] += names
    return [name for names in alike.values() if len(names) > 1 for name in names]


def _readable_names(labels: Collection[str]) -> dict[str, str]:
    """Map labels to readable names: CUB's `016.Painted_Bunting` to "Painted Bunting", and `n02115641` to "dingo"."""
    names = {label: normalize("NFC", label).strip() for label in labels}
    names |= {label: _without_number(names[label]) for label in _with_serial_numbers(labels)}
    if ids := {label for label in labels if re.fullmatch(r"n\d{8}", label)}:
        names |= _wordnet_names(ids)
    return names


def _with_serial_numbers(labels: Collection[str]) -> list[str]:
    """Return the labels whose prefix is only a serial number. In `100.Euro` or `747.Boeing` it is part of the name."""
    numbers = {label: int(found[1]) for label in labels if (found := _NUMBERED.fullmatch(label))}
    names = {label: label_spelling(_without_number(label)) for label in numbers}
    if len(set(names.values())) < len({(names[label], number) for label, number in numbers.items()}):
        return []  # only the numbers tell two classes apart
    used, plain = set(numbers.values()), set(map(label_spelling, labels))
    uneven = {number for number in used if number % 5 and number <= _CUB_CLASSES}
    return [
        label
        for label, number in numbers.items()
        if number in uneven
        or used & {number - 1, number + 1}
        or ("_" in label and (uneven or label.startswith("0") or names[label] in plain))
    ]


def _without_number(label: str) -> str:
    return found[2].replace("_", " ") if (found := _NUMBERED.fullmatch(label)) else label


@cache
def imagenet_names() -> list[str]:
    """Return ImageNet's class names, in the order of a network's outputs."""
    names = _wordnet_names(set(_lemmas("imagenet-1k")))
    return [names[each] for each in _lemmas("imagenet-1k")]


def _wordnet_names(ids: set[str]) -> dict[str, str]:
    """Map WordNet ids to names. A shared name, such as ImageNet's "crane", gets its id even if only one is given."""
    usual, lemmas = _lemmas("imagenet-1k"), _lemmas("imagenet-22k") | _lemmas("imagenet-1k")
    ids = ids & lemmas.keys()
    counts = Counter(lemmas[each].casefold() for each in ids | usual.keys())
    return {each: f"{lemmas[each]} ({each})" if counts[lemmas[each].casefold()] > 1 else lemmas[each] for each in ids}


@cache
def _lemmas(subset: str) -> dict[str, str]:
    info = ImageNetInfo(subset)
    return {each: info.label_name_to_description(each).split(",")[0] for each in info.label_names()}


def labels_among(labels: Iterable[str], classes: Collection[str]) -> dict[str, str]:
    """Match labels to known classes, allowing for other spellings, serial numbers and WordNet ids. Omit the rest."""
    by_spelling = {label_spelling(name): stored for stored, name in _readable_names(classes).items()}
    by_spelling |= {label_spelling(stored): stored for stored in classes}

    def class_of(label: str) -> str | None:
        spellings = (label_spelling(each) for each in (label, _without_number(label)))
        return label if label in classes else next(filter(None, map(by_spelling.get, spellings)), None)

    return {label: stored for label in labels if (stored := class_of(label)) is not None}


def check_decoded(names: Iterable[str], folder: object) -> None:
    """Raise if a name could not be decoded, showing how it would read in each likely encoding.

    A few names are too little text to detect the encoding from, so the user has to choose.
    """
    for name in (each for each in names if re.search("[\udc80-\udcff]", each)):
        raw = name.encode(errors="surrogateescape")
        guesses = ", ".join(
            f"{raw.decode(encoding, 'replace')!r} in {encoding} ({language})"
            for encoding, language in _OLD_ENCODINGS.items()
        )
        advice = "rename it" if isinstance(folder, Path) else "add the right one to the source, as #encoding=gbk"
        raise CorrDemoError(f"The encoding of a class's name in {folder} is not known. It is {guesses}; {advice}")


def as_shown(name: str) -> str:
    """Return a file name that is safe to show, with any bytes that are not UTF-8 escaped."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def group_named(cell: object) -> str:
    """Return the group that a cell names, or "" for "none", "-" and the like, which must not form one big group."""
    name = " ".join(label_spelling(str(cell)))
    return "" if is_missing(name) or name in ("none", "na", "-", "?") else name


def path_spelling(path: str) -> tuple[str, ...]:
    """Split a path into parts that compare equal on Windows, macOS and Linux."""
    return PurePosixPath(normalize("NFC", path).casefold().replace("\\", "/")).parts
