"""From a query's features to scored candidates, and the paper's way of scoring them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from corr_demo.encoder import Encoder, Features
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors
from corr_demo.recipes import Settings
from corr_demo.rerank.chm import chm_correspondences
from corr_demo.rerank.emd import emd_correspondences
from corr_demo.rerank.patches import Correspondences, compare

_CPU_QUERIES_AT_ONCE, _GPU_QUERIES_AT_ONCE = 1, 16


@dataclass(frozen=True)
class Search:
    """For any number of queries, or with a `focus` for one."""

    query: Features
    method: str
    settings: Settings
    encoder: Encoder
    focus: Tensor | None = None  # the only cells of the query that count, each once

    @property
    def descriptions(self) -> Tensor:
        if self.query.descriptions is None:
            raise CorrDemoError(
                f'This query was embedded without "{self.method}" among its methods; embed the photo again'
            )
        return self.query.descriptions


@dataclass(frozen=True)
class Ranking:
    """Of one query, on the CPU."""

    candidates: list[int]  # nearest first
    cosines: Tensor  # (N,), of the whole photos
    matches: Correspondences | None  # kNN has none

    def scores(self, whole_photo: float) -> Tensor:
        if self.matches is None:
            return self.cosines
        return whole_photo * self.cosines + (1 - whole_photo) * self.matches.scores

    def best_first(self, whole_photo: float) -> list[int]:
        """Places in `candidates`."""
        return self.scores(whole_photo).argsort(descending=True, stable=True).tolist()


class Ranker(ABC):
    """`vectors` are what it searches, one for each photo of the store."""

    def __init__(self, store: PhotoStore, vectors: Vectors) -> None:
        self.store, self.vectors = store, vectors

    def rank(self, search: Search, among: Tensor | None = None) -> list[Ranking]:
        """`among` is true for the photos that may be candidates; by default all may."""
        count = search.settings.n
        cosines, nearest = self.vectors.nearest(self._embed(search.query.embeddings), count, among)
        matches: list[Correspondences | None] = [None] * len(nearest)
        if search.method != "knn":
            step = _CPU_QUERIES_AT_ONCE if search.query.embeddings.is_cpu else _GPU_QUERIES_AT_ONCE
            runs = [slice(start, start + step) for start in range(0, len(nearest), step)]
            # A device is given all of its work before any result is waited for.
            found = [self.match(replace(search, query=search.query.of(run)), nearest[run].flatten()) for run in runs]
            matches = [each for some in found for each in some.split(count)]
        return list(map(Ranking, nearest.tolist(), cosines, matches))

    def _embed(self, embeddings: Tensor) -> Tensor:
        return embeddings

    @abstractmethod
    def over(self, store: PhotoStore) -> "Ranker":
        """One that scores other photos in the same way."""

    @abstractmethod
    def match(self, search: Search, candidates: Tensor) -> Correspondences:
        """Each query with its own run of the `candidates`, which are numbers on the CPU. It never waits for a GPU."""


class PaperRanker(Ranker):
    def over(self, store: PhotoStore) -> Ranker:
        return PaperRanker(store, Vectors(store.embeddings, len(store)))

    def match(self, search: Search, candidates: Tensor) -> Correspondences:
        # These first: a store that has to compute them gets the patches as well.
        targets = self.store.descriptions(candidates) if search.method == "chm" else None
        comparison = compare(search.query.patches, self.store.patches(candidates))
        if targets is None:
            return emd_correspondences(comparison, search.settings, search.focus)
        transfer = partial(search.encoder.matcher.locate, search.descriptions, targets)
        return chm_correspondences(comparison, transfer, search.settings, search.focus)
