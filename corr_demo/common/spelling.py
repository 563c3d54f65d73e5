"""Compare and list names that people have typed."""

import re
from collections.abc import Collection
from itertools import islice
from unicodedata import normalize

_NAMES_SHOWN = 5
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")
_NO_VALUE = re.compile(r"#(n/a|nv|n/d|n/b)|#[^\s#]+[!?]|n/a|<na>|nan|null|", re.IGNORECASE)


def label_spelling(label: str) -> tuple[str, ...]:
    """Return a key that is equal for all spellings of a label: it ignores case, spacing and the ".0" of 1.0."""
    words = _INVISIBLE.sub("", normalize("NFKC", str(label))).casefold().replace("_", " ").split()
    number = _WHOLE_NUMBER.fullmatch(" ".join(words))
    return (number[1],) if number else tuple(words)


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, a spreadsheet's error such as #N/A, or a word such as NaN or null."""
    return bool(_NO_VALUE.fullmatch(cell.strip()))


def some_names(names: Collection[str]) -> str:
    """Join the first few names for a message, and say how many more there are."""
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(islice(names, _NAMES_SHOWN)) + (f" and {rest:,} more" if rest > 0 else "")
