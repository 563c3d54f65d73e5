"""Search for a part that a class's photos share and that other photos lack, such as a logo or a lesion."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.common.numbering import members_by

_FEWEST_PHOTOS, _OWN_PHOTOS, _OTHER_PHOTOS = 6, 14, 32
_SEED_PHOTOS = 2
_CLEAR_GAP = 1 / 3  # between cosines


class Part(NamedTuple):
    weights: Tensor  # (C,): they give the part a logit of 1 more than the nearest thing in other photos
    clarity: float  # from 0 for a part that other photos have too, to 1 for one that settles the class


def distinctive_parts(cells_of: Callable[[Tensor], Tensor], labels: Tensor) -> dict[int, Part]:
    """Return the most distinctive part of each class that has photos enough to tell.

    Each cell of a few photos is tried as a seed. Training alone misses a small part when photos are few, since it can
    learn them by heart sooner.

    Args:
        cells_of: Gives photos' whitened cells, (B, M, C).
        labels: Each photo's class. The photos are in random order.
    """
    others = torch.arange(min(len(labels), _OTHER_PHOTOS))
    their_cells, found = cells_of(others), {}
    for own in members_by(labels):
        label = int(labels[own[0]])
        if len(own) >= _FEWEST_PHOTOS and (labels[others] != label).sum() >= _FEWEST_PHOTOS:
            found[label] = _best_part(cells_of(own[:_OWN_PHOTOS]), their_cells[labels[others] != label])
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
    direction = ours_mean - theirs_mean
    return Part(direction / direction.square().sum().clamp_min(1e-6), float((gap / _CLEAR_GAP).clamp(0, 1)))
