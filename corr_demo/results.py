"""The results of queries. They are frozen, hold no tensors, and can be pickled.

Points are (x, y) and boxes are (left, top, right, bottom), in pixels of the upright original photo.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Vote
from corr_demo.images.framing import Box, Point
from corr_demo.models.encoding import Encoding

Array = NDArray[np.float32]

NEIGHBORS_SHOWN = 5


@dataclass(frozen=True)
class Pair:
    """A box on the query, and its partner on another photo."""

    query_box: Box
    neighbor_box: Box
    similarity: float  # the cosine of the two cells
    term: float  # what the pair adds to the other photo's score
    number: int  # of the query's box, from 1; it is skipped where that part is hidden in the other photo


@dataclass(frozen=True, kw_only=True)
class Match:
    """How one photo matches the query."""

    score: float  # the sum of the pairs' terms and the next two; higher is better
    whole_photo_term: float  # what the cosine of the whole photos adds
    undrawn_term: float  # what the pairs without a box add: doubtful ones, or all the others if emd_pairs is "all"
    size: tuple[int, int]  # the photo's width and height
    frame: Box  # the part of it that the networks saw
    jpeg: bytes = field(repr=False)  # a small copy of the whole photo
    pairs: tuple[Pair, ...] = ()  # most important first; kNN has none
    query_importance: Array | None = field(default=None, repr=False, compare=False)  # a value for each cell
    importance: Array | None = field(default=None, repr=False, compare=False)  # the same for this photo
    flow: Array | None = field(default=None, repr=False, compare=False)  # EMD's: (query cell, neighbour cell)


@dataclass(frozen=True)
class Candidate:
    """A gallery photo, and how it was ranked. Ranks count from 1, and are None if it was not among the nearest."""

    source: str  # its id in the gallery, which is its path under the folder of classes
    label: str
    rank_before: int | None  # by the whole photos
    rank_after: int | None  # after re-ranking


@dataclass(frozen=True, kw_only=True)
class Neighbor(Match, Candidate):
    """A gallery photo that is shown as evidence, with all the fields of a `Candidate` and a `Match`."""


@dataclass(frozen=True)
class Partner:
    """The best match that one gallery photo has for a box of the query."""

    source: str  # one of the photos that are shown for the answer or the rival
    box: Box
    similarity: float


@dataclass(frozen=True)
class Contrast:
    """A box of the query, and how well the answer and a rival match it."""

    query_box: Box
    answer: Partner  # the best of that class's
    rival: Partner
    margin: float  # the answer's similarity less the rival's, so it is negative where the box favours the rival
    share: float  # that margin, scaled so that the sizes of all the boxes' shares sum to 1
    partners: tuple[Partner, ...] = ()  # one in each shown photo, the answer's first, unless it is hidden there


@dataclass(frozen=True)
class Rival(Vote):
    """A class that did not win. Its confidence is 0 if it got no vote."""

    is_strongest: bool
    neighbors: tuple[Neighbor, ...]  # its best photos, whether or not they voted
    contrasts: tuple[Contrast, ...] = ()  # most telling first; kNN and the paper's recipe have none
    boxes: tuple[Contrast, ...] = ()  # the same for each of the answer's boxes, in the order of `answer_boxes`


@dataclass(frozen=True, kw_only=True)
class Result:
    """What ran, and on which part of the query."""

    method: str
    matcher: str | None  # the one that ran, for CHM
    recipe: str
    encoding: Encoding | None  # None for a recipe that has no choice
    settings: Settings
    size: tuple[int, int]  # the query's width and height
    frame: Box  # the part of it that the networks saw
    focus: tuple[Point, ...]  # the given points that lie in the frame
    focus_cells: tuple[Box, ...]  # one for each of them
    jpeg: bytes = field(repr=False, compare=False)  # a copy of the whole query
    _to_html: Callable[[Any], str | None] = field(repr=False, compare=False)  # passed in, as drawing needs results

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dict that is ready for JSON. Photos and arrays are left out."""
        return plain(self)

    def _repr_html_(self) -> str | None:
        return self._to_html(self)


@dataclass(frozen=True, kw_only=True)
class Explanation(Result, Vote):
    """A photo's class, and the evidence for it. It has the fields of a `Result` too.

    Attributes:
        label: The winning class.
        votes: How many of the k voters are of that class.
        confidence: The winner's probability.
        probabilities: The probability of every class, by its label. They sum to 1, so the chance that the photo is
            of none of the classes is spread evenly over them.
        familiarity: From 0 to 1, higher for a photo that is like the gallery's.
        unfamiliar: Whether its familiarity is under 0.5. If so, `label` is only the nearest thing.
        unfamiliar_regions: A box around each part of the frame that is unlike anything in the gallery.
        novelty: The map behind those boxes, with a value for each cell. A cell over 1 is unfamiliar. It is None
            with the paper's recipe, and with a gallery that is tiny or was built before 0.7.0.
        calibrated: Whether the probabilities were fitted on held-out photos. If not, they are shares of the vote,
            or the linear baseline's softmax.
        taught: Whether this very photo was added to the gallery or relabelled there. If so, its label decides.
        runners_up: The other classes that got a vote, best first.
        neighbors: The best voters for `label`, best first, each with its boxes.
        non_voters: If fewer than five voted for `label`, its next best photos, which make up five where it has them.
        candidates: All n candidates after re-ranking, best first.
        rival: Another class's best photos, from `Explainer.why_not`.
    """

    probabilities: dict[str, float] = field(hash=False)
    familiarity: float
    unfamiliar: bool
    unfamiliar_regions: tuple[Box, ...] = ()
    novelty: Array | None = field(default=None, repr=False, compare=False)
    calibrated: bool
    runners_up: tuple[Vote, ...]
    neighbors: tuple[Neighbor, ...]
    candidates: tuple[Candidate, ...]
    rival: Rival | None = None
    non_voters: tuple[Neighbor, ...] = ()
    taught: bool = False

    @property
    def shown(self) -> tuple[Neighbor, ...]:
        """The photos that are shown for the answer: the `neighbors`, and then the `non_voters`."""
        return self.neighbors + self.non_voters

    @property
    def answer_boxes(self) -> dict[int, Box]:
        """The query's boxes, each under its first number. If the neighbours' differ, they are the best one's."""
        boxes = shared_boxes(self.shown) or shared_boxes(self.neighbors[:1])
        return {number: box for at, (number, box) in enumerate(boxes.items()) if box not in [*boxes.values()][:at]}

    @property
    def next_best(self) -> str | None:
        """The runner-up, or else the class of the best other candidate, if there is one."""
        labels = [each.label for each in self.runners_up] + [each.label for each in self.candidates]
        return next((label for label in labels if label != self.label), None)

    def as_reported(self) -> "Explanation":
        """Return the result as files and the API give it.

        An unfamiliar photo may be of no class at all, so all its confidences and probabilities are then 0.
        """
        if not self.unfamiliar:
            return self
        return replace(
            self,
            confidence=0.0,
            probabilities=dict.fromkeys(self.probabilities, 0.0),
            runners_up=tuple(replace(each, confidence=0.0) for each in self.runners_up),
            rival=replace(self.rival, confidence=0.0) if self.rival else None,
        )


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """How two photos match. The first is the query, and `match` describes the second."""

    match: Match


def shared_boxes(matches: Sequence[Match]) -> dict[int, Box]:
    """Return the query's boxes by their numbers, or none if the matches give one number to different boxes."""
    boxes = sorted({(pair.number, pair.query_box) for match in matches for pair in match.pairs})
    return dict(boxes) if len(dict(boxes)) == len(boxes) else {}


def plain(value: Any) -> Any:
    """Make a value ready for JSON, without the fields that are too large for a repr."""
    if is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    return dict(value) if isinstance(value, dict) else value
