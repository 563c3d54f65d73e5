"""Number things, and gather them, by their labels or groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count, zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor


def number_by_appearance(keys: Iterable[Hashable]) -> Tensor:
    """Give each key a number, counting from 0 in the order that the keys first appear."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return torch.from_numpy(np.fromiter(map(numbers.__getitem__, keys), np.int64))


def grouped[T](items: Iterable[T], key: Callable[[T], Any]) -> defaultdict[Any, list[T]]:
    """Group the items by their keys, in order of appearance. A key that no item has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def in_turn[T](groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """Yield the first item of each group, then the second of each, and so on. No item may be None."""
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)


def members_by(keys: Tensor) -> tuple[Tensor, ...]:
    """Return the positions at which each distinct key occurs, in ascending order of key."""
    return keys.argsort(stable=True).split(keys.unique(return_counts=True)[1].tolist())


def even_sample(classes: Tensor, most: int) -> Tensor:
    """Choose all the photos, or if there are over `most`, an equal number from each class."""
    members, generator = members_by(classes), torch.Generator().manual_seed(0)
    each_class = len(classes) if len(classes) <= most else max(most // len(members), 1)
    return torch.cat([some[torch.randperm(len(some), generator=generator)[:each_class]] for some in members])
