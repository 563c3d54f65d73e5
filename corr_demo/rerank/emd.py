"""EMD-Corr: optimal transport between two photos' patches (appendix A.3 of the paper)."""

import torch
from torch import Tensor

from corr_demo.recipes import Settings
from corr_demo.rerank.patches import Comparison, Correspondences

REGULARISATION = 0.05
ITERATIONS = 100


def marginals(importance: Tensor) -> Tensor:
    """Scale each (..., M) map to sum to 1. Negative values weigh nothing, and an empty map weighs all alike."""
    positive = importance.clamp_min(0)
    total = positive.sum(-1, keepdim=True)
    return torch.where(total > 0, positive / total, 1 / importance.shape[-1])


def sinkhorn(costs: Tensor, rows: Tensor, columns: Tensor, iterations: int = ITERATIONS) -> Tensor:
    """Flows F = diag(u) · exp(−costs / ε) · diag(v), (N, M, M), that sum to `rows` and `columns`, (N, M).

    Cuturi, 2013. There is no stopping rule, so no problem's answer depends on the rest of the batch.
    """
    kernel = torch.exp(-costs / REGULARISATION)
    transposed = kernel.mT.contiguous()
    rows, columns = rows[:, None], columns[:, None]
    u = torch.ones_like(rows)
    for _ in range(iterations):
        v = columns / torch.bmm(u, kernel)
        u = rows / torch.bmm(v, transposed)
    return u.mT * kernel * v


def emd_correspondences(comparison: Comparison, settings: Settings) -> Correspondences:
    """The largest flows are the boxes, and the score is Σ flow · cosine over them (or over all pairs)."""
    cosines, *maps = comparison
    rows, columns = (marginals(cc if settings.emd_weights == "cc" else torch.ones_like(cc)) for cc in maps)
    flows = sinkhorn(1 - cosines, rows, columns)
    largest, pairs = flows.flatten(1).topk(settings.boxes)
    similarities = cosines.flatten(1).gather(1, pairs)
    terms = largest * similarities
    scores = terms.sum(1) if settings.emd_pairs == "top" else (flows * cosines).sum((1, 2))
    cells = cosines.shape[-1]
    every_cell = torch.arange(cells, device=flows.device).expand_as(rows)
    boxes = (pairs // cells, pairs % cells, similarities, terms, largest > 0)
    return Correspondences(scores, *boxes, rows, columns, flows, (every_cell, every_cell))
