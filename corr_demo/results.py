"""The results of queries: frozen, picklable, and free of tensors.

Points are (x, y) and boxes are (left, top, right, bottom), in pixels of the upright original photo.
"""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corr_demo.classify.voting.aggregator import Vote
from corr_demo.images.framing import Box, Point
from corr_demo.recipes import Settings

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Pair:
    query_box: Box
    neighbor_box: Box
    similarity: float  # the cosine of the two patches
    term: float  # what the pair adds to its neighbour's score


@dataclass(frozen=True, kw_only=True)
class Match:
    """How one photo matches the query."""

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
class Candidate:
    source: str  # its path under the folder of classes
    label: str
    rank_before: int | None  # from 1, by the whole photos. None for a rival's photo that was no candidate
    rank_after: int | None


@dataclass(frozen=True, kw_only=True)
class Neighbor(Match, Candidate):
    pass


@dataclass(frozen=True)
class Rival(Vote):
    is_strongest: bool
    neighbors: tuple[Neighbor, ...]  # its best photos, whether or not they voted


@dataclass(frozen=True, kw_only=True)
class Result:
    """What ran, and on which part of the query."""

    method: str
    matcher: str | None  # the one that ran, for CHM
    recipe: str
    settings: Settings
    size: tuple[int, int]
    frame: Box
    focus: tuple[Point, ...]  # the given points that lie in the frame
    focus_cells: tuple[Box, ...]  # one for each of them
    jpeg: bytes = field(repr=False, compare=False)  # a copy of the whole query

    def to_dict(self) -> dict[str, Any]:
        """The same names, ready for JSON. Photos and arrays are left out."""
        return plain(self)

    def _repr_html_(self) -> str | None:
        from corr_demo.render.figure import notebook_html  # which stands above this module, and loads matplotlib

        return None if self.method == "linear" else notebook_html(self)


@dataclass(frozen=True, kw_only=True)
class Explanation(Result, Vote):
    unfamiliar: bool  # the photo is unlike any in the gallery, so `label` is only the nearest thing
    calibrated: bool  # whether confidences are probabilities, or shares of the votes
    runners_up: tuple[Vote, ...]
    neighbors: tuple[Neighbor, ...]  # the best voters for `label`, best first
    candidates: tuple[Candidate, ...]  # all n, best first
    rival: Rival | None = None  # from `Explainer.why_not`

    @property
    def next_best(self) -> str | None:
        """The runner-up, or else the class of the best other candidate, if there is one."""
        labels = [each.label for each in self.runners_up] + [each.label for each in self.candidates]
        return next((label for label in labels if label != self.label), None)

    def as_reported(self) -> "Explanation":
        """As files and the API give it: an unfamiliar photo's confidences are 0, since it may be of no class."""
        if not self.unfamiliar:
            return self
        runners_up = tuple(replace(each, confidence=0.0) for each in self.runners_up)
        rival = replace(self.rival, confidence=0.0) if self.rival else None
        return replace(self, confidence=0.0, runners_up=runners_up, rival=rival)


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """Of two photos. The first is the query."""

    match: Match


def plain(value: Any) -> Any:
    """Ready for JSON, without the fields that are too large for a repr."""
    if is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return value
