"""Names as people type them."""

import re
from collections.abc import Collection
from itertools import islice
from unicodedata import normalize

_NAMES_SHOWN = 5
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")
_NO_VALUE = re.compile(r"#(n/a|nv|n/d|n/b)|#[^\s#]+[!?]|n/a|<na>|nan|null|", re.IGNORECASE)


def label_spelling(label: str) -> tuple[str, ...]:
    """What stays the same however a label is typed, or exported: 1.0 is 1."""
    words = _INVISIBLE.sub("", normalize("NFKC", str(label))).casefold().replace("_", " ").split()
    number = _WHOLE_NUMBER.fullmatch(" ".join(words))
    return (number[1],) if number else tuple(words)


def is_missing(cell: str) -> bool:
    """Whether it is empty, a spreadsheet's error such as #N/A, or a program's word for no value."""
    return bool(_NO_VALUE.fullmatch(cell.strip()))


def some_names(names: Collection[str]) -> str:
    """The first few, for a message."""
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(islice(names, _NAMES_SHOWN)) + (f" and {rest:,} more" if rest > 0 else "")
