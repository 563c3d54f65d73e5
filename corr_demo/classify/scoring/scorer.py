"""What every scorer does: search for the nearest photos, then pair their cells with the query's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from corr_demo.classify.ranking import Correspondences, Ranking, Request
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.cells import cell_means, cells_around, centres_of
from corr_demo.models.matching.matchers import Matcher

_CPU_QUERIES_AT_ONCE, _GPU_QUERIES_AT_ONCE = 1, 16

Parameters = dict[str, Tensor]
"""What a scorer has learnt, on the CPU. Any "embeddings" among them are searched in place of the gallery's."""
Partners = Callable[[Tensor], Tensor]
"""Query cells, (P,) or (N, P) → the cells that they move to in each of N candidates, (N, P)."""


class Change(NamedTuple):
    """How an edited gallery differs from the one that a scorer has."""

    former: Tensor  # the number that each photo had, or −1
    is_changed: Tensor  # true for the photos that are new, or in another class
    former_classes: Tensor  # the number that each class had, or −1
    former_labels: Tensor  # the class of each photo of the old gallery


def partner_cells(matcher: Matcher, grid: int, span: int, queries: Tensor, targets: Tensor, cells: Tensor) -> Tensor:
    """Find the cell around the point where each cell's centre lands, from the photos' descriptions."""
    return cells_around(matcher.locate(queries, targets, centres_of(cells, grid, span)), grid, span)


class Scorer(ABC):
    """Ranks the photos of one gallery. A subclass says how cells are paired, and what it learns from labels."""

    span: ClassVar[int]  # the patches along each side of a cell
    matcher_methods: ClassVar[tuple[str, ...]]  # the methods that need the matcher's descriptions

    def __init__(self, gallery: Gallery, parameters: Parameters) -> None:
        self.photos, self.encoder, self.parameters = gallery.photos, gallery.encoder, parameters
        self.grid, own = gallery.encoder.config.grid, parameters.get("embeddings")
        self.vectors = gallery.embeddings if own is None else gallery.searchable(own)

    @classmethod
    def fit(cls, photos: PhotoStore, classes: Tensor, generator: torch.Generator) -> Parameters:
        """Learn from labelled photos."""
        return {}

    @classmethod
    def prepare(cls, parameters: Parameters, photos: PhotoStore, classes: Tensor | None = None) -> Parameters:
        """Add whatever can be computed in advance about each photo that is to be ranked.

        Their `classes` are numbered as they were for `fit`. Photos from outside the gallery have none.
        """
        return parameters

    def carry_over(self, gallery: Gallery, change: Change) -> Parameters:
        """Return parameters for an edited gallery, in far less time than a fit takes."""
        return self.parameters

    def embed(self, embeddings: Tensor) -> Tensor:
        """Map an encoder's embeddings to the unit vectors that are searched."""
        return embeddings

    def reserved_places(self, candidates: int) -> int:
        """Return how many of so many candidates each evident class is sure of, however its photos differ overall."""
        return 0

    def evident_classes(self, request: Request) -> list[list[Tensor]]:
        """List for each query the classes that its cells speak for most, each as a mask of the gallery's photos."""
        return []

    def telling_cells(self, request: Request, first: int, second: int) -> Tensor | None:
        """Find cells of one query that may tell two gallery photos' classes apart, if this scorer can."""
        return None

    @abstractmethod
    def match(self, request: Request, candidates: Tensor) -> Correspondences:
        """Pair each query with its own equal run of the `candidates`, which are numbers on the CPU.

        It never waits for a GPU.
        """

    def rank(self, request: Request) -> list[Ranking]:
        """Find each query's candidates, and for EMD and CHM score them by their cells."""
        features, count, embeddings = request.features, request.settings.n, request.features.embeddings
        if request.focus is not None:
            part = cell_means(features.patches, self.span)[0, request.focus].mean(0)
            embeddings = self.encoder.focused_embeddings(features, part)
        searched = self.embed(embeddings)
        cosines, nearest = self.vectors.nearest(searched, count, request.among)
        if request.method not in ("emd", "chm"):
            return list(map(Ranking, nearest.tolist(), cosines))
        if request.focus is None and self.reserved_places(count):
            for row, classes in enumerate(self.evident_classes(request)):
                own = searched[row], cosines[row], nearest[row]
                cosines[row], nearest[row] = self._with_reserved(*own, classes, request.among)
        step = _CPU_QUERIES_AT_ONCE if embeddings.is_cpu else _GPU_QUERIES_AT_ONCE
        runs = [slice(start, start + step) for start in range(0, len(nearest), step)]
        # A device is given all of its work before any result is waited for.
        found = [self.match(request.of(run), nearest[run].flatten()) for run in runs]
        matches = [each for some in found for each in some.split(count)]
        return list(map(Ranking, nearest.tolist(), cosines, (each.scores for each in matches), matches))

    def _with_reserved(
        self, query: Tensor, cosines: Tensor, nearest: Tensor, classes: list[Tensor], among: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Let the nearest photos of each of the `classes` take the places of the furthest other candidates."""
        count, reserved = len(nearest), []
        for photos in classes if among is None else (each & among for each in classes):
            places = min(self.reserved_places(count), int(photos.sum()))
            if (missing := places - int(photos[nearest].sum())) > 0:
                [more_cosines], [more] = self.vectors.nearest(query[None], missing, photos.index_fill(0, nearest, 0))
                cosines, nearest = torch.cat([cosines, more_cosines]), torch.cat([nearest, more])
            reserved += photos[nearest].nonzero()[:places, 0].tolist()
        chosen = torch.tensor(sorted([*dict.fromkeys([*reserved, *range(count)])][:count]))
        chosen = chosen[cosines[chosen].argsort(descending=True, stable=True)]
        return cosines[chosen], nearest[chosen]

    def find_partners(self, request: Request, candidates: Tensor) -> Partners:
        """Prepare to move the queries' cells into their candidates, by CHM."""
        targets = self.photos.descriptions(candidates)
        return partial(partner_cells, self.encoder.matcher, self.grid, self.span, request.descriptions, targets)
