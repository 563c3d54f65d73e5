"""What a scorer is asked, and what it answers."""

import math
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from corr_demo.classify.settings import Settings
from corr_demo.errors import CorrDemoError
from corr_demo.models.encoders import Features


@dataclass(frozen=True)
class Request:
    """Any number of photos to classify, or a single one with a focus."""

    features: Features
    method: str
    settings: Settings
    focus: Tensor | None = None  # the only cells of the query that count, each once
    among: Tensor | None = None  # true for the gallery photos that may be candidates; by default all may

    def of(self, queries: slice) -> "Request":
        return replace(self, features=self.features.of(queries))

    @property
    def attention(self) -> Tensor:
        assert self.features.attention is not None
        return self.features.attention

    @property
    def descriptions(self) -> Tensor:
        if self.features.descriptions is None:
            raise CorrDemoError(
                f'This query was embedded without "{self.method}" among its methods; embed the photo again'
            )
        return self.features.descriptions


def discount(shortfalls: Tensor, evidence: float) -> Tensor:
    """Return what a class's boxes weigh together, from how far its evidence is behind the most evident class's."""
    return (-evidence * shortfalls).exp()


class Correspondences(NamedTuple):
    """The paired cells of N pairs of photos, which have M cells each."""

    scores: Tensor  # (N,), higher is better
    query_cells: Tensor  # (N, boxes), strongest pair first
    candidate_cells: Tensor  # (N, boxes)
    similarities: Tensor  # (N, boxes)
    terms: Tensor  # (N, boxes): what each pair adds to the score
    drawn: Tensor  # (N, boxes): False where there were too few pairs to fill a place
    query_importance: Tensor  # (N, M)
    candidate_importance: Tensor  # (N, M)
    flows: Tensor | None = None  # (N, rows, columns), for EMD
    flow_rows: Tensor | None = None  # (N, rows): the cells that those stand for
    flow_columns: Tensor | None = None  # (N, columns)
    shortfalls: Tensor | None = None  # (N,), as in `discount`

    def split(self, count: int) -> list["Correspondences"]:
        """Move them to the CPU, in runs of `count` pairs of photos."""
        parts = [repeat(None) if each is None else each.cpu().split(count) for each in self]
        return list(map(Correspondences._make, zip(*parts, strict=False)))

    def importance_maps(self, at: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Copy out the query's and one candidate's importance, as squares. A view would keep all N alive."""
        both = np.stack([self.query_importance.numpy()[at], self.candidate_importance.numpy()[at]])
        ours, theirs = both.reshape(2, math.isqrt(both.shape[1]), -1)
        return ours, theirs

    def flow(self, at: int) -> NDArray[np.float32] | None:
        """Return one candidate's flow between all the cells: (M, M)."""
        if self.flows is None or self.flow_rows is None or self.flow_columns is None:
            return None
        flow = np.zeros((self.query_importance.shape[1],) * 2, np.float32)
        flow[self.flow_rows.numpy()[at, :, None], self.flow_columns.numpy()[at]] = self.flows.numpy()[at]
        return flow


@dataclass(frozen=True)
class Ranking:
    """One query's candidates and their scores, on the CPU."""

    candidates: list[int]  # their numbers in the gallery, nearest first
    cosines: Tensor  # (N,), of the whole photos
    patch_scores: Tensor | None = None  # (N,); kNN has none
    matches: Correspondences | None = None  # the pairs behind those scores, where they are kept

    def scores(self, whole_photo: float) -> Tensor:
        """Return each candidate's score, with that share for the whole photos' cosine."""
        if self.patch_scores is None:
            return self.cosines
        return whole_photo * self.cosines + (1 - whole_photo) * self.patch_scores

    def best_first(self, whole_photo: float) -> list[int]:
        """Return the places in `candidates`, from the best score to the worst."""
        return self.scores(whole_photo).argsort(descending=True, stable=True).tolist()


class OutOfFold(NamedTuple):
    """A gallery photo, and its ranking by a scorer that has never seen it."""

    photo: int
    ranking: Ranking
    shortfalls: Tensor | None = None  # of the candidates' classes, from a scorer that has evidence
    chance_of_none: float = 0.0  # that it is of no class, going by its familiarity

    def discounted(self, evidence: float) -> "OutOfFold":
        """Turn a ranking that was made with an `evidence` setting of 0 into what this setting would have given."""
        if self.shortfalls is None or self.ranking.patch_scores is None:
            return self
        scores = self.ranking.patch_scores * discount(self.shortfalls, evidence)
        return self._replace(ranking=replace(self.ranking, patch_scores=scores))
