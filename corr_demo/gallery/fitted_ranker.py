"""The fitted recipes' ranking: the query's importance picks its boxes, the matcher pairs them, the metric scores."""

from dataclasses import fields

import torch
from torch import Tensor

from corr_demo.encoder import Features
from corr_demo.gallery.rankers import Ranker, Search
from corr_demo.gallery.store import PhotoStore
from corr_demo.metric import Metric
from corr_demo.rerank.cells import cell_mask, cell_means, cells_around, centres_of, disjoint_cells
from corr_demo.rerank.chm import rescale
from corr_demo.rerank.emd import REGULARISATION, sinkhorn
from corr_demo.rerank.patches import Correspondences

_TRANSPORTED_CELLS = 64  # a photo's most important; the others would carry next to nothing
_SINKHORN_ITERATIONS = 20
_PHOTOS_AT_ONCE = 32


class FittedRanker(Ranker):
    def __init__(self, store: PhotoStore, metric: Metric, embeddings: Tensor, importance: Tensor) -> None:
        super().__init__(store, embeddings)
        self._metric, self._importance = metric, importance

    @classmethod
    def apply(cls, metric: Metric, store: PhotoStore) -> "FittedRanker":
        batches = (batch.tolist() for batch in torch.arange(len(store)).split(_PHOTOS_AT_ONCE))
        importance = [metric.importance(store.patches(photos), store.attention(photos)) for photos in batches]
        return cls(store, metric, metric.photos(store.embeddings()), torch.cat(importance))

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], store: PhotoStore) -> "FittedRanker":
        values = {name: tensor.to(store.device, torch.float32) for name, tensor in tensors.items()}
        metric = Metric(*(values[field.name] for field in fields(Metric)))
        return cls(store, metric, values["embeddings"], values["importance"])

    def to_tensors(self) -> dict[str, Tensor]:
        tensors = vars(self._metric) | {"embeddings": self.embeddings.half(), "importance": self._importance.half()}
        return {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}

    def over(self, store: PhotoStore) -> Ranker:
        return self.apply(self._metric, store)

    def _embed(self, embeddings: Tensor) -> Tensor:
        return self._metric.photos(embeddings)

    def _match(self, search: Search, candidates: list[int]) -> Correspondences:
        assert search.query.attention is not None
        ours = self._metric.importance(search.query.patches, search.query.attention)[0]
        pair = self._by_chm if search.method == "chm" else self._by_emd
        return pair(search, candidates, ours, self._boxes(search, ours))

    def _boxes(self, search: Search, importance: Tensor) -> Tensor:
        """The most important cells that do not overlap. Those of a focus may, where too few would be left."""
        ranked, count = importance.argsort(descending=True, stable=True), search.settings.boxes
        cells = (ranked if search.focus is None else ranked[torch.isin(ranked, search.focus)]).tolist()
        boxes = disjoint_cells(cells, count, self.store.recipe.grid)
        return ranked.new_tensor(boxes if search.focus is None else list(dict.fromkeys(boxes + cells))[:count])

    def _by_chm(self, search: Search, candidates: list[int], ours: Tensor, boxes: Tensor) -> Correspondences:
        """A box's partner is the cell around the point where its centre lands."""
        grid, targets = self.store.recipe.grid, self.store.descriptions(candidates).float()
        query_map = rescale(ours) if search.focus is None else cell_mask(search.focus, ours)
        boxes = boxes[query_map[boxes] >= search.settings.threshold]
        landed = search.encoder.matcher.head.transfer(search.description, targets, centres_of(boxes, grid))
        maps = query_map, rescale(self._importance[candidates])
        return self._score(search, candidates, boxes, cells_around(landed, grid), ours, maps)

    def _by_emd(self, search: Search, candidates: list[int], ours: Tensor, boxes: Tensor) -> Correspondences:
        """A box's partner is the cell that most of its importance flows to."""
        grid, theirs, head = self.store.recipe.grid, self._importance[candidates], search.encoder.matcher.head
        if search.focus is None:
            others = ours.index_fill(0, boxes, torch.inf).topk(_TRANSPORTED_CELLS).indices[len(boxes) :]
            their_cells = theirs.topk(_TRANSPORTED_CELLS).indices
        else:
            others = search.focus[torch.isin(search.focus, boxes, invert=True)]
            their_cells = torch.arange(len(ours), device=ours.device).expand_as(theirs)
        cells = torch.cat([boxes, others])
        rows, columns = (
            (logits * (search.settings.emd_weights == "cc")).softmax(-1)
            for logits in (ours[cells], theirs.gather(1, their_cells))
        )
        alike = head.features_at(search.description, centres_of(cells, grid)[None]) @ (
            head.features_at(self.store.descriptions(candidates), centres_of(their_cells, grid)).mT
        )
        if search.focus is None:
            flows = sinkhorn(1 - alike, rows.expand_as(columns), columns, _SINKHORN_ITERATIONS)
        else:  # a wing alone must not have to fill a whole bird, so the candidate's weights only draw it
            flows = rows[:, None] * (alike / REGULARISATION + columns.log()[:, None]).softmax(2)
            columns = flows.sum(1)
        partners = their_cells.gather(1, flows[:, : len(boxes)].argmax(2))
        maps = (
            torch.zeros_like(ours).scatter(0, cells, rows),
            torch.zeros_like(theirs).scatter(1, their_cells, columns),
        )
        found = self._score(search, candidates, boxes, partners, ours, maps)
        found = found._replace(flows=flows, flow_cells=(cells.expand(len(candidates), -1), their_cells))
        if search.settings.emd_pairs == "top":
            return found
        their_features = self._metric.cells(self.store.cells(candidates, their_cells))
        every = self._query_cells(search.query, cells) @ their_features.mT
        terms = flows[:, : len(boxes)].amax(2) * found.similarities
        return found._replace(scores=(flows * every).sum((1, 2)), terms=terms)

    def _score(
        self,
        search: Search,
        candidates: list[int],
        boxes: Tensor,
        partners: Tensor,
        importance: Tensor,
        maps: tuple[Tensor, Tensor],
    ) -> Correspondences:
        """A pair's term is its cosine times the query box's share of the boxes' importance. A focus shares evenly."""
        theirs = self._metric.cells(self.store.cells(candidates, partners))
        similarities = (self._query_cells(search.query, boxes) * theirs).sum(2)
        terms = (importance[boxes] * (search.focus is None)).softmax(0) * similarities
        drawn = torch.ones_like(partners, dtype=torch.bool)
        query_map, their_maps = maps
        return Correspondences(
            terms.sum(1),
            boxes.expand_as(partners),
            partners,
            similarities,
            terms,
            drawn,
            query_map.expand_as(their_maps),
            their_maps,
        )

    def _query_cells(self, query: Features, cells: Tensor) -> Tensor:
        return self._metric.cells(cell_means(query.patches)[0, cells])
