"""Photo → candidates → ranking → vote → explanation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from corr_demo.encoder import Encoder, embedding
from corr_demo.errors import CorrDemoError
from corr_demo.explanation import Array, Explanation, Neighbor, Pair, Vote
from corr_demo.framing import Frame
from corr_demo.gallery.location import locate_gallery
from corr_demo.gallery.reader import Gallery
from corr_demo.hardware import pick_device
from corr_demo.images import PhotoLike, open_photo
from corr_demo.methods import METHODS, method_named, methods_named
from corr_demo.recipes import Settings
from corr_demo.rerank.chm import chm_correspondences
from corr_demo.rerank.emd import emd_correspondences
from corr_demo.rerank.patches import Correspondences, compare
from corr_demo.vote import majority

NEIGHBORS_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Query:
    """A photo as the networks saw it. Picklable, and on the CPU."""

    fingerprint: str  # of those networks
    frame: Frame
    patches: Array = field(repr=False)
    description: Array | None = field(repr=False)  # the matcher's


class Explainer:
    """Classifies photos against one gallery. It keeps nothing about the photos that it is asked about."""

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        self._recipe = gallery.manifest.recipe
        self._encoder = Encoder(self._recipe, gallery.load_matcher, gallery.device)
        gallery.check_weights(self._encoder.backbone.sha256, gallery.manifest.backbone_sha256)

    @classmethod
    def load(cls, gallery: str | os.PathLike[str] | None = None, device: str | None = None) -> "Explainer":
        """Open a folder, "hf://owner/name", or by default the starter gallery."""
        return cls(Gallery(locate_gallery(gallery), pick_device(device)))

    @property
    def settings(self) -> Settings:
        """The gallery's own settings. Pass `settings.replace(k=10)` to `explain` to change one."""
        return self.gallery.settings

    @torch.inference_mode()
    def embed(self, photo: PhotoLike, *, methods: Sequence[str] = METHODS) -> Query:
        """Run the networks once, for any number of calls to `explain`. Without "chm", the matcher is spared."""
        photo = open_photo(photo)
        patches = self._encoder.patches([photo])[0].cpu().numpy()
        description = (
            self._encoder.descriptions([photo], "source").cpu().numpy() if "chm" in methods_named(methods) else None
        )
        return Query(self.gallery.manifest.fingerprint, self._encoder.frame(photo.size), patches, description)

    @torch.inference_mode()
    def explain(
        self, photo: PhotoLike | Query, method: str = "emd", *, settings: Settings | None = None
    ) -> Explanation:
        """Classify a path, a PIL image or an embedded query by "knn", "emd" or "chm"."""
        method, settings = method_named(method), settings or self.settings
        settings.check_fits(len(self.gallery), self._recipe.grid**2)
        query = photo if isinstance(photo, Query) else self.embed(photo, methods=[method])
        if query.fingerprint != self.gallery.manifest.fingerprint:
            raise CorrDemoError("This query was embedded by other networks than the gallery's; embed the photo again")

        patches = torch.tensor(query.patches, device=self.gallery.device)
        scores, candidates = self.gallery.search(embedding(patches), settings.n)
        matches = None if method == "knn" else self._match(query, patches, candidates, method, settings)
        if matches is not None:
            scores = matches.scores
        voters = scores.argsort(descending=True, stable=True)[: settings.k].tolist()
        labels = [self.gallery.index.labels[candidate] for candidate in candidates]
        winner, *runners_up = self._vote([labels[at] for at in voters], settings)

        neighbors = []
        for at in [at for at in voters if labels[at] == winner.label][:NEIGHBORS_SHOWN]:
            neighbor = self._neighbor(candidates[at], float(scores[at]))
            neighbors.append(neighbor if matches is None else self._with_pairs(neighbor, query.frame, matches, at))
        return Explanation(
            label=winner.label,
            confidence=winner.confidence,
            votes=winner.votes,
            runners_up=tuple(runners_up),
            neighbors=tuple(neighbors),
            method=method,
            matcher=self._encoder.matcher.name if method == "chm" else None,
            recipe=self._recipe.name,
            settings=settings,
            size=query.frame.size,
            frame=query.frame.box,
        )

    def transfer(self, source: PhotoLike, target: PhotoLike, points: ArrayLike) -> NDArray[np.float64]:
        """Where the matcher puts the (x, y) `points` of `source` in `target`: (P, 2). It sees both photos whole."""
        return self._encoder.matcher.transfer(open_photo(source), open_photo(target), points)

    def _match(
        self, query: Query, patches: torch.Tensor, candidates: list[int], method: str, settings: Settings
    ) -> Correspondences:
        comparison = compare(patches, self.gallery.patches(candidates))
        if method == "emd":
            return emd_correspondences(comparison, settings)
        if query.description is None:
            raise CorrDemoError('This query was embedded without "chm" among its methods; embed the photo again')
        source = torch.tensor(query.description, device=patches.device)
        transfer = partial(self._encoder.matcher.head.transfer, source, self.gallery.descriptions(candidates))
        return chm_correspondences(comparison, transfer, settings)

    def _vote(self, labels: list[str], settings: Settings) -> list[Vote]:
        precedence = labels if settings.ties == "rank" else self.gallery.classes
        return [Vote(label, votes, votes / settings.k) for label, votes in majority(labels, precedence)]

    def _neighbor(self, photo: int, score: float) -> Neighbor:
        frame, index = self._encoder.frame(self.gallery.size(photo)), self.gallery.index
        return Neighbor(
            index.sources[photo], index.labels[photo], score, frame.size, frame.box, self.gallery.jpeg(photo)
        )

    def _with_pairs(self, neighbor: Neighbor, query_frame: Frame, matches: Correspondences, at: int) -> Neighbor:
        frame, grid = Frame(neighbor.size, neighbor.frame), self._recipe.grid
        columns = (matches.query_cells, matches.candidate_cells, matches.similarities, matches.drawn)
        pairs = tuple(
            Pair(query_frame.cell_box(query_cell, grid), frame.cell_box(cell, grid), similarity)
            for query_cell, cell, similarity, drawn in zip(*(column[at].tolist() for column in columns), strict=True)
            if drawn
        )

        def array(values: torch.Tensor) -> Array:
            return values[at].cpu().numpy().copy()  # a view would keep every candidate's values alive

        return replace(
            neighbor,
            pairs=pairs,
            query_importance=array(matches.query_importance).reshape(grid, grid),
            importance=array(matches.candidate_importance).reshape(grid, grid),
            flow=None if matches.flows is None else array(matches.flows),
        )
