"""CHM-Corr: compare each important query patch with the patch that a matcher moves it to (appendix A.4)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from corr_demo.classify.ranking import Correspondences
from corr_demo.classify.scoring.patches import PatchCosines
from corr_demo.classify.settings import Settings
from corr_demo.models.cells import cell_mask
from corr_demo.models.runtime import worth_computing


def rescale(importance: Tensor) -> Tensor:
    """Stretch each (..., M) map to run from 0 to 1. A flat map becomes all 1."""
    low, high = importance.aminmax(dim=-1, keepdim=True)
    return torch.where(high > low, (importance - low) / (high - low), 1.0)


def chm_correspondences(
    comparison: PatchCosines, partners_of: Callable[[Tensor], Tensor], settings: Settings, focus: Tensor | None = None
) -> Correspondences:
    """The score is the mean of the best cosines, where a cell under the threshold counts as 0.

    `partners_of` gives the cells of every candidate, (N, P), that P query cells move to. The cells of a `focus` take
    the place of those over the threshold (CHM-Corr+).
    """
    cosines, query_cc, candidate_cc = comparison
    if focus is None:
        importance = rescale(query_cc)
        important, count, masked = importance >= settings.threshold, settings.boxes, 0.0
    else:
        importance = cell_mask(focus, query_cc)
        important, count, masked = importance > 0, min(settings.boxes, len(focus)), -math.inf
    needed = worth_computing(important.any(0))
    partners = torch.zeros_like(important, dtype=torch.long)
    partners[:, needed] = partners_of(needed)
    matched = cosines.gather(2, partners[..., None]).squeeze(2)
    best, cells = matched.where(important, masked).topk(count)
    drawn = important.gather(1, cells)
    terms = best / count
    return Correspondences(
        terms.sum(1), cells, partners.gather(1, cells), best, terms, drawn, importance, rescale(candidate_cc)
    )
