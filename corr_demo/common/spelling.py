"""Compare, search and list names that people have typed."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import islice
from unicodedata import category, combining, normalize

_NAMES_SHOWN = 5
_NEAR_MISS = 0.75
_POSSESSIVE = re.compile(r"['’]s\b")
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")
_NO_VALUE = re.compile(r"#(n/a|nv|n/d|n/b)|#[^\s#]+[!?]|n/a|<na>|nan|null|", re.IGNORECASE)


def label_spelling(label: str) -> tuple[str, ...]:
    """Return a key that is equal for all spellings of a label: it ignores case, spacing and the ".0" of 1.0."""
    words = _INVISIBLE.sub("", normalize("NFKC", str(label))).casefold().replace("_", " ").split()
    number = _WHOLE_NUMBER.fullmatch(" ".join(words))
    return (number[1],) if number else tuple(words)


def search_labels(search: str, labels: Sequence[str]) -> tuple[list[str], bool]:
    """Return the labels that hold every word of a search, whatever their case, accents and punctuation.

    If none does, return those that nearly do, with True.
    """
    wanted, words = _plain_words(search), {label: _plain_words(label) for label in labels}
    if found := [label for label in labels if all(_stem(word) in "".join(words[label]) for word in wanted)]:
        return found, False
    known = {word for some in words.values() for word in some}
    close = [set(get_close_matches(word, known, cutoff=_NEAR_MISS)) | {word} for word in wanted]
    return [label for label in labels if all(some.intersection(words[label]) for some in close)], True


def _stem(word: str) -> str:
    """Drop a last s, which may be a plural or a possessive without its apostrophe."""
    return word.removesuffix("s") if len(word) > 4 else word


def _plain_words(name: str) -> list[str]:
    letters = "".join(each for each in normalize("NFKD", name) if not combining(each)).casefold()
    letters = _POSSESSIVE.sub("", letters)
    return "".join(" " if category(each)[0] in "PZC" else each for each in letters).split()


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, a spreadsheet's error such as #N/A, or a word such as NaN or null."""
    return bool(_NO_VALUE.fullmatch(cell.strip()))


def some_names(names: Collection[str]) -> str:
    """Join the first few names for a message, and say how many more there are."""
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(islice(names, _NAMES_SHOWN)) + (f" and {rest:,} more" if rest > 0 else "")
