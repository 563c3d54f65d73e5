"""The fitted recipes' ranking: the query's importance picks its boxes, the matcher pairs them, the metric scores."""

from dataclasses import fields
from typing import NamedTuple

import torch
from torch import Tensor

from corr_demo.classify.scoring.chm import rescale
from corr_demo.classify.scoring.correspondences import Correspondences
from corr_demo.classify.scoring.emd import REGULARISATION, sinkhorn
from corr_demo.classify.scoring.metric import Metric
from corr_demo.classify.scoring.scorer import Ranker, Search
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Shortlister, Vectors
from corr_demo.models.cells import boxes_first, cell_mask, centres_of, means_at

_TRANSPORTED_CELLS = 64  # a photo's most important; the others would carry next to nothing
_SINKHORN_ITERATIONS = 20
_PHOTOS_AT_ONCE = 32


class _Choice(NamedTuple):
    """What Q queries bring to all their candidates."""

    importance: Tensor  # (Q, M)
    cells: Tensor  # (Q, R): the boxes, then the other cells that count, by importance
    drawn: Tensor  # (Q, boxes)

    @property
    def boxes(self) -> Tensor:
        return self.cells[:, : self.drawn.shape[1]]


class FittedRanker(Ranker):
    """`tensors` are the metric's maps, and in float16 each photo's mapped `embeddings` and any cell `importance`."""

    def __init__(
        self,
        store: PhotoStore,
        tensors: dict[str, Tensor],
        *,
        hold: bool | None = None,
        index: Shortlister | None = None,
    ) -> None:
        super().__init__(store, Vectors.of(tensors["embeddings"], store.device, hold=hold, index=index))
        self.tensors = tensors
        self._metric = Metric(*(tensors[field.name].to(store.device, torch.float32) for field in fields(Metric)))

    @classmethod
    def apply(cls, metric: Metric, store: PhotoStore) -> "FittedRanker":
        tensors = {name: matrix.cpu().contiguous() for name, matrix in vars(metric).items()}
        for photos in torch.arange(len(store)).split(_PHOTOS_AT_ONCE):
            columns = {"embeddings": metric.photos(store.embeddings(photos))}
            if store.has_patches:
                columns["importance"] = metric.importance(store.patches(photos), store.attention(photos))
            for name, values in columns.items():
                if name not in tensors:
                    tensors[name] = torch.empty(len(store), values.shape[1], dtype=torch.float16)
                tensors[name][photos] = values.half().cpu()
        return cls(store, tensors)

    def over(self, store: PhotoStore) -> Ranker:
        return self.apply(self._metric, store)

    def _embed(self, embeddings: Tensor) -> Tensor:
        return self._metric.photos(embeddings)

    def match(self, search: Search, candidates: Tensor) -> Correspondences:
        if "importance" in self.tensors:
            theirs = self.tensors["importance"][candidates].to(self.store.device, non_blocking=True).float()
        else:
            theirs = self._metric.importance(self.store.patches(candidates), self.store.attention(candidates))
        pair = self._by_chm if search.method == "chm" else self._by_emd
        return pair(search, self._choose(search), candidates, theirs)

    def _choose(self, search: Search) -> _Choice:
        """Boxes are the most important cells that do not overlap. Those of a focus may, if too few would be left."""
        assert search.query.attention is not None
        importance = self._metric.importance(search.query.patches, search.query.attention)
        if search.focus is None:
            ranked = importance.argsort(descending=True, stable=True)
        else:
            ranked = search.focus[importance[:, search.focus].argsort(descending=True, stable=True)]
        cells, apart = boxes_first(ranked, min(search.settings.boxes, ranked.shape[1]), self.store.recipe.grid)
        if search.focus is None:
            return _Choice(importance, cells[:, :_TRANSPORTED_CELLS], apart)
        return _Choice(importance, cells, torch.ones_like(apart))

    def _by_chm(self, search: Search, ours: _Choice, candidates: Tensor, theirs: Tensor) -> Correspondences:
        query_map = rescale(ours.importance) if search.focus is None else cell_mask(search.focus, ours.importance)
        ours = ours._replace(drawn=ours.drawn & (query_map.gather(1, ours.boxes) >= search.settings.threshold))
        partners = self._partners_of(search, candidates)(_for_each(candidates, ours.boxes))
        maps = _for_each(candidates, query_map), rescale(theirs)
        return self._score(search, ours, candidates, partners, maps)

    def _by_emd(self, search: Search, ours: _Choice, candidates: Tensor, theirs: Tensor) -> Correspondences:
        """A box's partner is the cell that most of its importance flows to."""
        grid, head, boxes = self.store.recipe.grid, search.encoder.matcher.head, ours.drawn.shape[1]
        if search.focus is None:
            their_cells = theirs.topk(_TRANSPORTED_CELLS).indices
        else:
            their_cells = torch.arange(theirs.shape[1], device=theirs.device).expand_as(theirs)
        cells = _for_each(candidates, ours.cells)
        rows, columns = (
            (logits * (search.settings.emd_weights == "cc")).softmax(-1)
            for logits in (_for_each(candidates, ours.importance).gather(1, cells), theirs.gather(1, their_cells))
        )
        alike = _for_each(candidates, head.features_at(search.descriptions, centres_of(ours.cells, grid))) @ (
            head.features_at(self.store.descriptions(candidates), centres_of(their_cells, grid)).mT
        )
        if search.focus is None:
            flows = sinkhorn(1 - alike, rows, columns, _SINKHORN_ITERATIONS)
        else:  # a wing alone must not have to fill a whole bird, so the candidate's weights only draw it
            flows = rows[..., None] * (alike / REGULARISATION + columns.log()[:, None]).softmax(2)
            columns = flows.sum(1)
        largest, places = flows[:, :boxes].max(2)
        blank = torch.zeros_like(theirs)
        maps = blank.scatter(1, cells, rows), blank.scatter(1, their_cells, columns)
        found = self._score(search, ours, candidates, their_cells.gather(1, places), maps)
        found = found._replace(flows=flows, flow_rows=cells, flow_columns=their_cells)
        if search.settings.emd_pairs == "top":
            return found
        every = self._query_cells(search, ours.cells, candidates) @ self._their_cells(candidates, their_cells).mT
        return found._replace(scores=(flows * every).sum((1, 2)), terms=largest * found.similarities * found.drawn)

    def _score(
        self, search: Search, ours: _Choice, candidates: Tensor, partners: Tensor, maps: tuple[Tensor, Tensor]
    ) -> Correspondences:
        """A pair's term is its cosine times the query box's share of the boxes' importance. A focus shares evenly."""
        similarities = (
            self._query_cells(search, ours.boxes, candidates) * self._their_cells(candidates, partners)
        ).sum(2)
        logits = (ours.importance.gather(1, ours.boxes) * (search.focus is None)).where(ours.drawn, -torch.inf)
        boxes, shares, drawn = (_for_each(candidates, each) for each in (ours.boxes, logits.softmax(1), ours.drawn))
        terms = shares * similarities
        return Correspondences(terms.sum(1), boxes, partners, similarities, terms, drawn, *maps)

    def _query_cells(self, search: Search, cells: Tensor, candidates: Tensor) -> Tensor:
        return _for_each(candidates, self._metric.cells(means_at(search.query.patches, cells)))

    def _their_cells(self, candidates: Tensor, cells: Tensor) -> Tensor:
        return self._metric.cells(self.store.cells(candidates, cells))


def _for_each(candidates: Tensor, values: Tensor) -> Tensor:
    """Each query's values, once for each of its candidates."""
    return values[:, None].expand(-1, len(candidates) // len(values), *values.shape[1:]).flatten(0, 1)
