"""From a query's features to scored candidates, and the paper's way of scoring them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from corr_demo.classify.scoring.chm import chm_correspondences
from corr_demo.classify.scoring.correspondences import Correspondences, compare
from corr_demo.classify.scoring.emd import emd_correspondences
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.cells import cells_around, centres_of
from corr_demo.models.encoders import Encoder, Features
from corr_demo.models.matching.matchers import Matcher
from corr_demo.recipes import Recipe, Settings

_CPU_QUERIES_AT_ONCE, _GPU_QUERIES_AT_ONCE = 1, 16


@dataclass(frozen=True)
class Search:
    """For any number of queries, or with a `focus` for one."""

    query: Features
    method: str
    settings: Settings
    encoder: Encoder
    focus: Tensor | None = None  # the only cells of the query that count, each once
    partners: Tensor | None = None  # (Q, N, cells): the cell where CHM moves each, where that is known already

    def of(self, queries: slice) -> "Search":
        partners = None if self.partners is None else self.partners[queries]
        return replace(self, query=self.query.of(queries), partners=partners)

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
        if search.method in ("emd", "chm"):
            step = _CPU_QUERIES_AT_ONCE if search.query.embeddings.is_cpu else _GPU_QUERIES_AT_ONCE
            runs = [slice(start, start + step) for start in range(0, len(nearest), step)]
            # A device is given all of its work before any result is waited for.
            found = [self.match(search.of(run), nearest[run].flatten()) for run in runs]
            matches = [each for some in found for each in some.split(count)]
        return list(map(Ranking, nearest.tolist(), cosines, matches))

    def _embed(self, embeddings: Tensor) -> Tensor:
        return embeddings

    def _partners_of(self, search: Search, candidates: Tensor) -> Callable[[Tensor], Tensor]:
        """Query cells, (P,) or (N, P) → the cells of the candidates where CHM moves them, (N, P)."""
        if (known := search.partners) is not None:
            return lambda cells: known.flatten(0, 1).gather(1, cells.expand(len(candidates), -1))
        targets = self.store.descriptions(candidates)
        return partial(partner_cells, search.encoder.matcher, self.store.recipe, search.descriptions, targets)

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
        partners_of = self._partners_of(search, candidates) if search.method == "chm" else None
        comparison = compare(search.query.patches, self.store.patches(candidates))
        if partners_of is None:
            return emd_correspondences(comparison, search.settings, search.focus)
        return chm_correspondences(comparison, partners_of, search.settings, search.focus)


def partner_cells(matcher: Matcher, recipe: Recipe, queries: Tensor, targets: Tensor, cells: Tensor) -> Tensor:
    """The cell around the point where each cell's centre lands, from the photos' descriptions."""
    landed = matcher.locate(queries, targets, centres_of(cells, recipe.grid, recipe.span))
    return cells_around(landed, recipe.grid, recipe.span)
