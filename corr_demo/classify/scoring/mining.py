"""Search for a part that a class's photos share and that other photos lack, such as a logo or a lesion."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.common.numbering import members_by

_FEWEST_PHOTOS, _OWN_PHOTOS, _SEED_PHOTOS = 6, 14, 2
_NEAREST_PHOTOS, _RANDOM_PHOTOS = 16, 12  # of other classes
_CLEAR_GAP = 1 / 3  # between cosines


class Part(NamedTuple):
    weights: Tensor  # (C,): they give the part a logit of 1, and the nearest thing in other photos 0
    clarity: float  # from 0 for a part that other photos have too, to 1 for one that settles the class


def distinctive_parts(cells_of: Callable[[Tensor], Tensor], embeddings: Tensor, labels: Tensor) -> dict[int, Part]:
    """Return the most distinctive part of each class that has photos enough to tell.

    Each cell of a few photos is tried as a seed. Training alone misses a small part when photos are few, since it can
    learn them by heart sooner.

    Args:
        cells_of: Gives photos' whitened cells, (B, M, C).
        embeddings: Each photo's unit vector. The photos are in random order.
        labels: Each photo's class, on the CPU.
    """
    found = {}
    for own in members_by(labels):
        others = (labels != labels[own[0]]).nonzero()[:, 0]
        if min(len(own), len(others)) >= _FEWEST_PHOTOS:
            # The look-alikes matter most: a cap that a whole brand has does not tell its flavours apart.
            cosines = (embeddings @ embeddings[own].mean(0)).cpu()[others]
            nearest = others[cosines.argsort(descending=True, stable=True)[:_NEAREST_PHOTOS]]
            others = torch.cat([nearest, others[:_RANDOM_PHOTOS]]).unique()
            found[int(labels[own[0]])] = _best_part(cells_of(own[:_OWN_PHOTOS]), cells_of(others))
    return found


def _best_part(own: Tensor, others: Tensor) -> Part:
    seeds, own = F.normalize(own[:_SEED_PHOTOS].flatten(0, 1)), own[_SEED_PHOTOS:]
    ours, theirs = ((F.normalize(cells, dim=2) @ seeds.T).max(1) for cells in (own, others))
    # A seed is good if most of the class has a closer match to it than nearly any other photo has.
    gap, seed = (ours.values.quantile(0.25, dim=0) - theirs.values.quantile(0.9, dim=0)).max(0)
    ours_mean, theirs_mean = (
        cells.take_along_dim(best.indices[:, seed, None, None], 1).mean((0, 1))
        for cells, best in ((own, ours), (others, theirs))
    )
    theirs_axis = F.normalize(theirs_mean, dim=0)
    direction = ours_mean - (ours_mean @ theirs_axis) * theirs_axis
    return Part(direction / direction.square().sum().clamp_min(1e-6), float((gap / _CLEAR_GAP).clamp(0, 1)))
