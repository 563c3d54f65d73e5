"""From a query's features to scored candidates, and the paper's way of scoring them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from corr_demo.encoder import Encoder, Features
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.store import PhotoStore
from corr_demo.recipes import Settings
from corr_demo.rerank.chm import chm_correspondences
from corr_demo.rerank.emd import emd_correspondences
from corr_demo.rerank.patches import Correspondences, compare


@dataclass(frozen=True)
class Search:
    query: Features
    method: str
    settings: Settings
    encoder: Encoder
    focus: Tensor | None = None  # the only cells of the query that count, each once

    @property
    def description(self) -> Tensor:
        if self.query.descriptions is None:
            raise CorrDemoError(
                f'This query was embedded without "{self.method}" among its methods; embed the photo again'
            )
        return self.query.descriptions


@dataclass(frozen=True)
class Ranking:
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
    """`embeddings` are what it searches: a unit vector for each photo of the store."""

    def __init__(self, store: PhotoStore, embeddings: Tensor) -> None:
        self.store, self.embeddings = store, embeddings

    def rank(self, search: Search, among: Tensor | None = None) -> Ranking:
        """`among` is true for the photos that may be candidates; by default all may."""
        cosines = self.embeddings @ self._embed(search.query.embeddings)[0]
        if among is not None:
            cosines = cosines.where(among.to(cosines.device), -torch.inf)
        cosines, nearest = cosines.topk(search.settings.n)
        candidates = nearest.tolist()
        return Ranking(candidates, cosines, None if search.method == "knn" else self._match(search, candidates))

    def _embed(self, embeddings: Tensor) -> Tensor:
        return embeddings

    @abstractmethod
    def over(self, store: PhotoStore) -> "Ranker":
        """One that scores other photos in the same way."""

    @abstractmethod
    def _match(self, search: Search, candidates: list[int]) -> Correspondences: ...


class PaperRanker(Ranker):
    def over(self, store: PhotoStore) -> Ranker:
        return PaperRanker(store, store.embeddings())

    def _match(self, search: Search, candidates: list[int]) -> Correspondences:
        comparison = compare(search.query.patches[0], self.store.patches(candidates))
        if search.method == "emd":
            return emd_correspondences(comparison, search.settings, search.focus)
        targets = self.store.descriptions(candidates).float()
        transfer = partial(search.encoder.matcher.head.transfer, search.description, targets)
        return chm_correspondences(comparison, transfer, search.settings, search.focus)
