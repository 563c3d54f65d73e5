"""EMD-Corr: optimal transport between two photos' patches (appendix A.3 of the paper)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.ranking import Correspondences
from corr_demo.classify.scoring.patches import PatchCosines
from corr_demo.classify.settings import Settings
from corr_demo.models.cells import cell_mask

REGULARISATION = 0.05
ITERATIONS = 100
_LEAST_WEIGHT = 1e-7  # so that every cell has a destination


def marginals(importance: Tensor, cells: Tensor | None = None) -> Tensor:
    """Scale each (..., M) map to sum to 1 over `cells`. Negatives weigh nothing; an empty map weighs all alike."""
    allowed = torch.ones_like(importance) if cells is None else cell_mask(cells, importance)
    positive = importance.clamp_min(0) * allowed
    weights = torch.where(positive.sum(-1, keepdim=True) > 0, positive, allowed)
    return weights / weights.sum(-1, keepdim=True)


def sinkhorn(costs: Tensor, rows: Tensor, columns: Tensor, iterations: int = ITERATIONS) -> Tensor:
    """Find flows F = diag(u) · exp(−costs / ε) · diag(v), (N, M, M), that sum to `rows` and `columns`, (N, M).

    Cuturi, 2013. There is no stopping rule, so no problem's answer depends on the rest of the batch.
    """
    kernel = torch.exp(-costs / REGULARISATION)
    transposed = kernel.mT.contiguous()
    rows, columns = rows[:, None], columns[:, None]
    u, v = rows.new_ones(rows.shape), columns.new_ones(columns.shape)
    for _ in range(iterations):  # in place, since the steps are so small that allocating would be much of their cost
        torch.div(columns, torch.bmm(u, kernel, out=v), out=v)
        torch.div(rows, torch.bmm(v, transposed, out=u), out=u)
    return u.mT * kernel * v


def emd_correspondences(comparison: PatchCosines, settings: Settings, focus: Tensor | None = None) -> Correspondences:
    """The largest flows are the boxes, and the score is Σ flow · cosine over them (or over all pairs).

    Only the cells of a `focus` have anything to send, and where there are boxes enough each gets one. They send it
    where they usually do: made to fill the candidate's whole marginal, a lone cell would go to its heaviest patch.
    """
    cosines, *maps = comparison
    ours, theirs = (cc if settings.emd_weights == "cc" else torch.ones_like(cc) for cc in maps)
    rows, columns = marginals(ours), marginals(theirs)
    if focus is None:
        flows = sinkhorn(1 - cosines, rows, columns)
    else:
        destinations = F.normalize(sinkhorn(1 - cosines, rows.clamp_min(_LEAST_WEIGHT), columns), p=1, dim=2)
        rows = marginals(ours, focus)
        flows = rows[..., None] * destinations
        columns = flows.sum(1)
    eligible, count = flows, settings.boxes
    if focus is not None and len(focus) <= count:
        eligible, count = flows * F.one_hot(flows.argmax(2), flows.shape[2]), len(focus)
    largest, pairs = eligible.flatten(1).topk(count)
    similarities = cosines.flatten(1).gather(1, pairs)
    terms = largest * similarities
    scores = terms.sum(1) if settings.emd_pairs == "top" else (flows * cosines).sum((1, 2))
    cells = cosines.shape[-1]
    every_cell = torch.arange(cells, device=flows.device).expand_as(rows)
    boxes = (pairs // cells, pairs % cells, similarities, terms, largest > 0)
    return Correspondences(scores, *boxes, rows, columns, flows, every_cell, every_cell)
