"""From a query's features to scored candidates, and the paper's way of scoring them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from corr_demo.encoder import Encoder, Features
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.store import PhotoStore
from corr_demo.recipes import Settings
from corr_demo.rerank.chm import chm_correspondences
from corr_demo.rerank.emd import emd_correspondences
from corr_demo.rerank.patches import Correspondences, compare


@dataclass(frozen=True)
class Ranking:
    candidates: list[int]  # nearest first
    cosines: Tensor  # (N,), of the whole photos
    matches: Correspondences | None  # kNN has none

    def scores(self, whole_photo: float) -> Tensor:
        if self.matches is None:
            return self.cosines
        return whole_photo * self.cosines + (1 - whole_photo) * self.matches.scores


class Ranker(ABC):
    """`embeddings` are what it searches: a unit vector for each photo of the store."""

    def __init__(self, store: PhotoStore, embeddings: Tensor) -> None:
        self.store, self.embeddings = store, embeddings

    def rank(self, query: Features, method: str, settings: Settings, encoder: Encoder) -> Ranking:
        cosines, nearest = (self.embeddings @ self._embed(query.embeddings)[0]).topk(settings.n)
        candidates = nearest.tolist()
        matches = None if method == "knn" else self._match(query, candidates, method, settings, encoder)
        return Ranking(candidates, cosines, matches)

    def _embed(self, embeddings: Tensor) -> Tensor:
        return embeddings

    @abstractmethod
    def _match(
        self, query: Features, candidates: list[int], method: str, settings: Settings, encoder: Encoder
    ) -> Correspondences: ...


class PaperRanker(Ranker):
    def _match(
        self, query: Features, candidates: list[int], method: str, settings: Settings, encoder: Encoder
    ) -> Correspondences:
        comparison = compare(query.patches[0], self.store.patches(candidates))
        if method == "emd":
            return emd_correspondences(comparison, settings)
        transfer = partial(
            encoder.matcher.head.transfer, described(query, method), self.store.descriptions(candidates).float()
        )
        return chm_correspondences(comparison, transfer, settings)


def described(query: Features, method: str) -> Tensor:
    if query.descriptions is None:
        raise CorrDemoError(f'This query was embedded without "{method}" among its methods; embed the photo again')
    return query.descriptions
