"""The default recipes' scorer. Importance picks the query's boxes, the matcher pairs them, and a metric scores them."""

from dataclasses import fields
from typing import NamedTuple

import torch
from torch import Tensor

from corr_demo.classify.ranking import Correspondences, Request
from corr_demo.classify.scoring.chm import rescale
from corr_demo.classify.scoring.emd import REGULARISATION, sinkhorn
from corr_demo.classify.scoring.metric import Metric
from corr_demo.classify.scoring.metric_learning import fit_metric
from corr_demo.classify.scoring.scorer import Parameters, Scorer
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.cells import boxes_first, cell_mask, centres_of, means_at

_TRANSPORTED_CELLS = 64  # a photo's most important; the others would carry next to nothing
_SINKHORN_ITERATIONS = 20
_PHOTOS_AT_ONCE = 32


class _QueryCells(NamedTuple):
    """The cells of Q queries, which are the same for all their candidates."""

    importance: Tensor  # (Q, M)
    cells: Tensor  # (Q, R): the boxes, then the other cells that count, by importance
    drawn: Tensor  # (Q, boxes)

    @property
    def boxes(self) -> Tensor:
        return self.cells[:, : self.drawn.shape[1]]


class MetricScorer(Scorer):
    """Its parameters are the metric's maps, and in float16 each photo's mapped `embeddings` and cell `importance`."""

    span = 2
    matcher_methods = ("emd", "chm")

    def __init__(self, gallery: Gallery, parameters: Parameters) -> None:
        super().__init__(gallery, parameters)
        self._metric = _metric_in(parameters, gallery.device)

    @classmethod
    def fit(cls, photos: PhotoStore, classes: Tensor, generator: torch.Generator) -> Parameters:
        return {name: each.cpu().contiguous() for name, each in vars(fit_metric(photos, classes, generator)).items()}

    @classmethod
    def prepare(cls, parameters: Parameters, photos: PhotoStore) -> Parameters:
        metric, prepared = _metric_in(parameters, photos.device), {}
        for some in torch.arange(len(photos)).split(_PHOTOS_AT_ONCE):
            columns = {"embeddings": metric.photos(photos.embeddings(some))}
            if photos.has_patches:
                columns["importance"] = metric.importance(photos.patches(some), photos.attention(some))
            for name, values in columns.items():
                if name not in prepared:
                    prepared[name] = torch.empty(len(photos), values.shape[1], dtype=torch.float16)
                prepared[name][some] = values.half().cpu()
        return {field.name: parameters[field.name] for field in fields(Metric)} | prepared

    def embed(self, embeddings: Tensor) -> Tensor:
        return self._metric.photos(embeddings)

    def match(self, request: Request, candidates: Tensor) -> Correspondences:
        if "importance" in self.parameters:
            theirs = self.parameters["importance"][candidates].to(self.photos.device, non_blocking=True).float()
        else:
            theirs = self._metric.importance(self.photos.patches(candidates), self.photos.attention(candidates))
        pair = self._by_chm if request.method == "chm" else self._by_emd
        return pair(request, self._pick_cells(request), candidates, theirs)

    def _pick_cells(self, request: Request) -> _QueryCells:
        """Pick the most important cells that do not overlap. A focus's cells may overlap if too few are left."""
        assert request.features.attention is not None
        importance = self._metric.importance(request.features.patches, request.features.attention)
        if request.focus is None:
            ranked = importance.argsort(descending=True, stable=True)
        else:
            ranked = request.focus[importance[:, request.focus].argsort(descending=True, stable=True)]
        cells, apart = boxes_first(ranked, min(request.settings.boxes, ranked.shape[1]), self.grid)
        if request.focus is None:
            return _QueryCells(importance, cells[:, :_TRANSPORTED_CELLS], apart)
        return _QueryCells(importance, cells, torch.ones_like(apart))

    def _by_chm(self, request: Request, ours: _QueryCells, candidates: Tensor, theirs: Tensor) -> Correspondences:
        query_map = rescale(ours.importance) if request.focus is None else cell_mask(request.focus, ours.importance)
        ours = ours._replace(drawn=ours.drawn & (query_map.gather(1, ours.boxes) >= request.settings.threshold))
        partners = self.find_partners(request, candidates)(_for_each(candidates, ours.boxes))
        maps = _for_each(candidates, query_map), rescale(theirs)
        return self._score(request, ours, candidates, partners, maps)

    def _by_emd(self, request: Request, ours: _QueryCells, candidates: Tensor, theirs: Tensor) -> Correspondences:
        """A box's partner is the cell that most of its importance flows to."""
        grid, head, boxes = self.grid, self.encoder.matcher.head, ours.drawn.shape[1]
        if request.focus is None:
            their_cells = theirs.topk(_TRANSPORTED_CELLS).indices
        else:
            their_cells = torch.arange(theirs.shape[1], device=theirs.device).expand_as(theirs)
        cells = _for_each(candidates, ours.cells)
        rows, columns = (
            (logits * (request.settings.emd_weights == "cc")).softmax(-1)
            for logits in (_for_each(candidates, ours.importance).gather(1, cells), theirs.gather(1, their_cells))
        )
        alike = _for_each(candidates, head.features_at(request.descriptions, centres_of(ours.cells, grid))) @ (
            head.features_at(self.photos.descriptions(candidates), centres_of(their_cells, grid)).mT
        )
        if request.focus is None:
            flows = sinkhorn(1 - alike, rows, columns, _SINKHORN_ITERATIONS)
        else:  # a wing alone must not have to fill a whole bird, so the candidate's weights only draw it
            flows = rows[..., None] * (alike / REGULARISATION + columns.log()[:, None]).softmax(2)
            columns = flows.sum(1)
        largest, places = flows[:, :boxes].max(2)
        blank = torch.zeros_like(theirs)
        maps = blank.scatter(1, cells, rows), blank.scatter(1, their_cells, columns)
        found = self._score(request, ours, candidates, their_cells.gather(1, places), maps)
        found = found._replace(flows=flows, flow_rows=cells, flow_columns=their_cells)
        if request.settings.emd_pairs == "top":
            return found
        every = self._query_cells(request, ours.cells, candidates) @ self._their_cells(candidates, their_cells).mT
        return found._replace(scores=(flows * every).sum((1, 2)), terms=largest * found.similarities * found.drawn)

    def _score(
        self, request: Request, ours: _QueryCells, candidates: Tensor, partners: Tensor, maps: tuple[Tensor, Tensor]
    ) -> Correspondences:
        """A pair's term is its cosine times the query box's share of the boxes' importance. A focus shares evenly."""
        similarities = (
            self._query_cells(request, ours.boxes, candidates) * self._their_cells(candidates, partners)
        ).sum(2)
        logits = (ours.importance.gather(1, ours.boxes) * (request.focus is None)).where(ours.drawn, -torch.inf)
        boxes, shares, drawn = (_for_each(candidates, each) for each in (ours.boxes, logits.softmax(1), ours.drawn))
        terms = shares * similarities
        return Correspondences(terms.sum(1), boxes, partners, similarities, terms, drawn, *maps)

    def _query_cells(self, request: Request, cells: Tensor, candidates: Tensor) -> Tensor:
        return _for_each(candidates, self._metric.cells(means_at(request.features.patches, cells)))

    def _their_cells(self, candidates: Tensor, cells: Tensor) -> Tensor:
        return self._metric.cells(self.photos.cells(candidates, cells))


def _metric_in(parameters: Parameters, device: torch.device) -> Metric:
    return Metric(*(parameters[field.name].to(device, torch.float32) for field in fields(Metric)))


def _for_each(candidates: Tensor, values: Tensor) -> Tensor:
    """Repeat each query's values, once for each of its candidates."""
    return values[:, None].expand(-1, len(candidates) // len(values), *values.shape[1:]).flatten(0, 1)
