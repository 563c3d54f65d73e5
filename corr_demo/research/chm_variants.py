"""Runs CHM with many thresholds, with other matchers and on keypoints, matching each pair of photos only once."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

import torch
from torch import Tensor

from corr_demo.classify.ranking import Request
from corr_demo.classify.scoring.scorer import Partners, partner_cells
from corr_demo.common.digests import file_digest
from corr_demo.datasets.keypoints import PAPERS_PARTS, AnnotatedPhoto, visible
from corr_demo.evaluation.variants import Ranked, SeenBatch, Variant
from corr_demo.explainer import Explainer
from corr_demo.gallery.cache import FeatureCache
from corr_demo.images.framing import Frame
from corr_demo.models.matching.weights import load_matcher
from corr_demo.queries import Batch

_DESCRIPTIONS_KEPT = 6_000  # for each other matcher: 0.7 GB, or 2.4 GB for a published one


class SharedMatches:
    """Caches where a matcher moves each cell of the current batch. The matcher is the gallery's, or from `file`."""

    def __init__(self, explainer: Explainer, file: Path | None = None) -> None:
        self._photos, encoder = explainer.gallery.photos, explainer.gallery.encoder
        self.matcher, self._sha256 = (
            (load_matcher(file, encoder.runtime), file_digest(file)) if file else (encoder.matcher, "")
        )
        self.scorer = copy(explainer.classifier.scorer)
        self.scorer.find_partners = self._find_partners  # type: ignore[method-assign]
        self._descriptions = FeatureCache(self._describe, _DESCRIPTIONS_KEPT, encoder.runtime.free_memory)
        self._tested: SeenBatch | None = None
        self._partners: dict[bytes, dict[int, Tensor]] = {}  # by a query's description, and then by candidate

    def __repr__(self) -> str:
        return self._sha256

    def encoded(self, tested: SeenBatch) -> Batch:
        """Return the batch with this matcher's descriptions. A new batch clears the cached matches."""
        if tested is not self._tested:
            self._tested, self._batch, self._partners = tested, tested.encoded, {}
            if self._sha256:
                descriptions = self.matcher.describe(tested.photos, self._batch.frames, "source")
                self._batch = replace(self._batch, features=self._batch.features._replace(descriptions=descriptions))
        return self._batch

    def _find_partners(self, request: Request, candidates: Tensor) -> Partners:
        grid, span = self.scorer.grid, self.scorer.span
        rows: list[Tensor] = []
        every_cell = torch.arange((grid - span + 1) ** 2, device=self._photos.device)
        for query, own in zip(
            request.descriptions, candidates.view(len(request.descriptions), -1).tolist(), strict=True
        ):
            known = self._partners.setdefault(query.numpy(force=True).tobytes(), {})
            if new := [each for each in own if each not in known]:
                targets = (
                    torch.stack(self._descriptions.get("", new)) if self._sha256 else self._photos.descriptions(new)
                )
                known.update(
                    zip(new, partner_cells(self.matcher, grid, span, query[None], targets, every_cell), strict=True)
                )
            rows += map(known.__getitem__, own)
        return lambda cells: torch.stack(rows).gather(1, cells.expand(len(rows), -1))

    def _describe(self, key: str, photos: list[int]) -> Iterator[dict[str, Tensor]]:
        """Describe gallery photos from their display copies, as the gallery stores only its own matcher's results."""
        for some in batched(photos, self._photos.encoder.runtime.batch_size):
            copies, frames = list(map(self._photos.photo, some)), list(map(self._photos.frame, some))
            yield from ({key: each.half()} for each in self.matcher.describe(copies, frames, "target"))


@dataclass(frozen=True)
class ChmVariant(Variant):
    matches: SharedMatches

    def rank(self, explainer: Explainer, tested: SeenBatch) -> Iterator[Ranked]:
        for batch in self._batches(explainer, tested):
            request = explainer.request(batch, self.method, self.settings)
            yield batch, request, self.matches.scorer.rank(request)

    def _batches(self, explainer: Explainer, tested: SeenBatch) -> Iterator[Batch]:
        yield self.matches.encoded(tested)


@dataclass(frozen=True)
class KeypointVariant(ChmVariant):
    """CHM-Corr+, which takes five of a bird's annotated parts as its focus."""

    birds: Mapping[str, AnnotatedPhoto] = field(repr=False, compare=False)

    def _batches(self, explainer: Explainer, tested: SeenBatch) -> Iterator[Batch]:
        batch = self.matches.encoded(tested)
        for row, (source, frame) in enumerate(zip(tested.sources, batch.frames, strict=True)):
            points = visible(self.birds[source].points[PAPERS_PARTS]) if source in self.birds else None
            reach = Frame.whole(frame.size) if explainer.recipe.sees_anywhere else frame
            focus = None if points is None else points[reach.holds(points)]
            yield batch.only(row).focused(focus, self.method, explainer.classifier)
