"""The fitted recipes' ranking: the query's importance picks its boxes, the matcher pairs them, the metric scores."""

from dataclasses import fields

import torch
from torch import Tensor

from corr_demo.encoder import Encoder, Features
from corr_demo.gallery.rankers import Ranker, described
from corr_demo.gallery.store import PhotoStore
from corr_demo.matching.head import HoughHead
from corr_demo.metric import Metric
from corr_demo.recipes import Settings
from corr_demo.rerank.cells import cell_means, cells_around, centres_of, disjoint_cells
from corr_demo.rerank.chm import rescale
from corr_demo.rerank.emd import sinkhorn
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

    def _embed(self, embeddings: Tensor) -> Tensor:
        return self._metric.photos(embeddings)

    def _match(
        self, query: Features, candidates: list[int], method: str, settings: Settings, encoder: Encoder
    ) -> Correspondences:
        assert query.attention is not None
        ours = self._metric.importance(query.patches, query.attention)[0]
        boxes = disjoint_cells(ours, settings.boxes, self.store.recipe.grid)
        pair = self._by_chm if method == "chm" else self._by_emd
        return pair(query, candidates, ours, boxes, settings, encoder.matcher.head)

    def _by_chm(
        self, query: Features, candidates: list[int], ours: Tensor, boxes: Tensor, settings: Settings, head: HoughHead
    ) -> Correspondences:
        """A box's partner is the cell around the point where its centre lands."""
        grid, targets = self.store.recipe.grid, self.store.descriptions(candidates).float()
        maps = rescale(ours), rescale(self._importance[candidates])
        boxes = boxes[maps[0][boxes] >= settings.threshold]
        partners = cells_around(head.transfer(described(query, "chm"), targets, centres_of(boxes, grid)), grid)
        return self._score(query, candidates, boxes, partners, ours, maps)

    def _by_emd(
        self, query: Features, candidates: list[int], ours: Tensor, boxes: Tensor, settings: Settings, head: HoughHead
    ) -> Correspondences:
        """A box's partner is the cell that most of its importance flows to."""
        grid, theirs = self.store.recipe.grid, self._importance[candidates]
        source, targets = described(query, "emd"), self.store.descriptions(candidates)
        cells = ours.index_fill(0, boxes, torch.inf).topk(_TRANSPORTED_CELLS).indices
        cells = torch.cat([boxes, cells[len(boxes) :]])
        their_cells = theirs.topk(_TRANSPORTED_CELLS).indices
        rows, columns = (
            (logits * (settings.emd_weights == "cc")).softmax(-1)
            for logits in (ours[cells], theirs.gather(1, their_cells))
        )
        alike = head.features_at(source, centres_of(cells, grid)[None]) @ (
            head.features_at(targets, centres_of(their_cells, grid)).mT
        )
        flows = sinkhorn(1 - alike, rows.expand_as(columns), columns, _SINKHORN_ITERATIONS)
        partners = their_cells.gather(1, flows[:, : len(boxes)].argmax(2))
        maps = (
            torch.zeros_like(ours).scatter(0, cells, rows),
            torch.zeros_like(theirs).scatter(1, their_cells, columns),
        )
        found = self._score(query, candidates, boxes, partners, ours, maps)
        found = found._replace(flows=flows, flow_cells=(cells.expand_as(their_cells), their_cells))
        if settings.emd_pairs == "top":
            return found
        every = self._query_cells(query, cells) @ self._metric.cells(self.store.cells(candidates, their_cells)).mT
        terms = flows[:, : len(boxes)].amax(2) * found.similarities
        return found._replace(scores=(flows * every).sum((1, 2)), terms=terms)

    def _score(
        self,
        query: Features,
        candidates: list[int],
        boxes: Tensor,
        partners: Tensor,
        importance: Tensor,
        maps: tuple[Tensor, Tensor],
    ) -> Correspondences:
        """Each pair's term is its cosine times the query box's share of the boxes' importance."""
        theirs = self._metric.cells(self.store.cells(candidates, partners))
        similarities = (self._query_cells(query, boxes) * theirs).sum(2)
        terms = importance[boxes].softmax(0) * similarities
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
