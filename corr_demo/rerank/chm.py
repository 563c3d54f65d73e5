"""CHM-Corr: compare each important query patch with the patch that a matcher moves it to (appendix A.4)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from corr_demo.matching.head import square_grid
from corr_demo.recipes import Settings
from corr_demo.rerank.patches import Comparison, Correspondences


def rescale(importance: Tensor) -> Tensor:
    """Stretch each (..., M) map to run from 0 to 1. A flat map becomes all 1."""
    low, high = importance.aminmax(dim=-1, keepdim=True)
    return torch.where(high > low, (importance - low) / (high - low), 1.0)


def cell_centres(grid: int, device: torch.device) -> Tensor:
    return square_grid((torch.arange(grid, device=device) + 0.5) / grid * 2 - 1)


def cells_holding(points: Tensor, grid: int) -> Tensor:
    column, row = ((points + 1) / 2 * grid).long().clamp(0, grid - 1).unbind(-1)
    return row * grid + column


def chm_correspondences(
    comparison: Comparison, transfer: Callable[[Tensor], Tensor], settings: Settings
) -> Correspondences:
    """The score is the mean of the best cosines, where a cell under the threshold counts as 0.

    `transfer` moves (P, 2) query points, in unit coordinates, into every candidate: (N, P, 2).
    """
    cosines, query_cc, candidate_cc = comparison
    grid = math.isqrt(cosines.shape[-1])
    importance = rescale(query_cc)
    important = importance >= settings.threshold
    needed = important.any(0)
    partners = torch.zeros_like(important, dtype=torch.long)
    partners[:, needed] = cells_holding(transfer(cell_centres(grid, cosines.device)[needed]), grid)
    matched = cosines.gather(2, partners[..., None]).squeeze(2)
    best, cells = (matched * important).topk(settings.boxes)
    drawn = important.gather(1, cells)
    terms = best / settings.boxes
    return Correspondences(
        terms.sum(1), cells, partners.gather(1, cells), best, terms, drawn, importance, rescale(candidate_cc)
    )
