"""Recognise the names that data sets give to their training and test splits."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from corr_demo.errors import CorrDemoError, NoLabelsError

Split = Literal["train", "test"]

SPLIT_WORDS = {
    "train": ("train", "training", "trainval"),
    "test": ("test", "testing", "val", "valid", "validation", "dev", "eval", "holdout", "pred", "predict"),
    "unlabelled": ("unlabelled", "unlabeled"),
}
"""The words for each kind of split, in order of preference."""
_KINDS = {word: kind for kind, words in SPLIT_WORDS.items() for word in words}
_FILLER = "(data)?sets?|data|images?|imgs?|photos?|pics?|pictures?|files?|labels?|list|split|dir|folder"


class SplitName(NamedTuple):
    """The parts of a split's name. In `cars_train_images`, "train" is the word, "cars" the rest, "images" a filler."""

    word: str
    rest: tuple[str, ...]
    has_filler: bool

    @property
    def kind(self) -> str:
        return _KINDS[self.word]


def split_name(name: str) -> SplitName | None:
    """Parse a name such as `train_images`. Return None unless exactly one of its words names a split."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W\d_]+", re.sub(rf"({'|'.join(_KINDS)})(?={_FILLER})", r"\1 ", spaced))
    if len(found := [word for word in words if word in _KINDS]) != 1:
        return None
    rest = tuple(word for word in words if word not in _KINDS and not re.fullmatch(_FILLER, word))
    return SplitName(found[0], rest, has_filler=len(rest) < len(words) - 1)


def named_as_splits(names: Iterable[str]) -> dict[str, SplitName]:
    """Return the names that are splits. One with other words, as in `seg_train`, needs a partner like `seg_test`.

    This keeps a class such as `freight_train` from being taken for a split.
    """
    found = {name: each for name in names if (each := split_name(name))}
    return {
        name: ours
        for name, ours in found.items()
        if not ours.rest or any(theirs.rest == ours.rest and theirs.word != ours.word for theirs in found.values())
    }


def by_preference(names: Iterable[str], split: Split) -> list[list[str]]:
    """Group the names that could mean the split by rank, best first: `test`, then `test1`, then `val`."""
    words = {name: each.word for name in names if (each := split_name(name))}
    groups = (
        [name for name in words if words[name] == word and (name.lower() == word) == is_bare]
        for word in SPLIT_WORDS[split]
        for is_bare in (True, False)
    )
    return [group for group in groups if group]


def has_training_split(names: Iterable[str]) -> bool:
    return any(name.kind == "train" for name in named_as_splits(names).values())


def split_among(names: Iterable[str], split: Split, source: object) -> str:
    """Return the name that best stands for the split. Raise if there is none, or if several are equally good."""
    known = sorted(set(names))
    if not (groups := by_preference(known, split)):
        raise NoLabelsError(f"{source} has no {split} split, only {', '.join(known)}")
    if len(groups[0]) > 1:
        raise CorrDemoError(f'In {source}, the {split} split could be {" or ".join(groups[0])}; call one "{split}"')
    return groups[0][0]
