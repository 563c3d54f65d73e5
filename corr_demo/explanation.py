"""The result of a query: frozen, picklable, and free of tensors.

Boxes are (left, top, right, bottom) in pixels of the upright original photo.
"""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corr_demo.framing import Box
from corr_demo.recipes import Settings

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Pair:
    query_box: Box
    neighbor_box: Box
    similarity: float  # the cosine of the two patches
    term: float  # what the pair adds to its neighbour's score


@dataclass(frozen=True)
class Neighbor:
    source: str  # its path under the folder of classes
    label: str
    score: float  # higher is better: the sum of the pairs' terms and the next two
    whole_photo_term: float
    undrawn_term: float  # of the pairs without a box, where emd_pairs is "all"
    size: tuple[int, int]
    frame: Box  # the part of it that the networks saw
    jpeg: bytes = field(repr=False)  # a small copy of the whole photo
    pairs: tuple[Pair, ...] = ()  # most important first; kNN has none
    query_importance: Array | None = field(default=None, repr=False, compare=False)  # a value for each cell
    importance: Array | None = field(default=None, repr=False, compare=False)  # a value for each cell
    flow: Array | None = field(default=None, repr=False, compare=False)  # EMD's: (query cell, neighbour cell)


@dataclass(frozen=True)
class Vote:
    label: str
    votes: int
    confidence: float  # a calibrated probability; with `paper`, votes over k


@dataclass(frozen=True)
class Explanation:
    label: str
    confidence: float
    votes: int
    unfamiliar: bool  # the photo is unlike any in the gallery, so `label` is only the nearest thing
    calibrated: bool  # whether confidences are probabilities, or shares of the votes
    runners_up: tuple[Vote, ...]
    neighbors: tuple[Neighbor, ...]  # the best voters for `label`, best first
    method: str
    matcher: str | None  # the one that ran, for CHM
    recipe: str
    settings: Settings
    size: tuple[int, int]  # of the query
    frame: Box

    def to_dict(self) -> dict[str, Any]:
        """The same names, ready for JSON. Photos and arrays are left out."""
        return _plain(self)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value
