"""Turn labels and groups into numbers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count

import numpy as np
import torch
from torch import Tensor


def number_by_appearance(keys: Iterable[Hashable]) -> Tensor:
    """Give each key a number, counting from 0 in the order that the keys first appear."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return torch.from_numpy(np.fromiter(map(numbers.__getitem__, keys), np.int64))


def members_by(keys: Tensor) -> tuple[Tensor, ...]:
    """Return the positions at which each distinct key occurs, in ascending order of key."""
    return keys.argsort(stable=True).split(keys.unique(return_counts=True)[1].tolist())
