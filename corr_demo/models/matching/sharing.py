"""Which taps of a Hough kernel share a parameter."""

from itertools import product
from typing import Literal, get_args

import torch
from torch import Tensor

from corr_demo.common.numbering import number_by_appearance

Sharing = Literal["psi", "iso", "full"]
SHARINGS: dict[str, Sharing] = {name: name for name in get_args(Sharing)}

# The group of each (source scale, target scale) tap, row by row.
_SCALE_GROUPS = {
    "psi": [1, 3, 2, 3, 0, 3, 2, 3, 1],
    "iso": [0, 2, 1, 2, 0, 2, 1, 2, 0],
    "full": list(range(9)),
}


def scale_groups(sharing: Sharing, radius: int) -> Tensor:
    """Return the group of each scale tap: (3, 3), or a single tap at radius 0."""
    return torch.tensor(_SCALE_GROUPS[sharing]).view(3, 3) if radius else torch.zeros(1, 1, dtype=torch.long)


def position_groups(sharing: Sharing, radius: int) -> Tensor:
    """Return the group of each (source y, source x, target y, target x) tap, numbered by first appearance."""
    taps = []
    for a, b, c, d in product(range(-radius, radius + 1), repeat=4):
        source, target, offset = a**2 + b**2, c**2 + d**2, (a - c) ** 2 + (b - d) ** 2
        keys = {"psi": (max(source, target), min(source, target), offset), "iso": (offset,), "full": (a, b, c, d)}
        taps.append(keys[sharing])
    return number_by_appearance(taps).view([2 * radius + 1] * 4)
