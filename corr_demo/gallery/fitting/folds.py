"""Holding photos out of a gallery, so that they can stand in for new ones."""

from collections.abc import Iterator

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

HELD_OUT_PHOTOS = 1000  # enough to calibrate on
ROWS_AT_ONCE = 256
_FEWEST_FOLDS = 5
_COPY_DISTANCE = 0.07  # 1 − cosine, which covers a mirrored, cropped, shrunk or recompressed copy
_COPY_SHARE = 0.12  # of the mean distance, for galleries whose photos all look alike


def duplicate_groups(embeddings: Tensor, labels: Tensor) -> Tensor:
    """A number for each photo, which its near-duplicates in the same class share."""
    limit = min(_COPY_DISTANCE, _COPY_SHARE * (1 - float(embeddings.mean(0).square().sum())))
    links = []
    for members in members_by(labels):
        for some in members.split(ROWS_AT_ONCE):
            first, second = (embeddings[some] @ embeddings[members].T >= 1 - max(limit, 1e-3)).cpu().nonzero().T
            links.append(torch.stack([some[first], members[second]]))
    ends = torch.cat(links, dim=1).numpy()
    graph = coo_array(([True] * ends.shape[1], tuple(ends)), shape=(len(labels),) * 2)
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()


def one_of_each(groups: Tensor) -> Tensor:
    """The first photo of each group."""
    return torch.stack([members[0] for members in members_by(groups)])


def folds(labels: Tensor, groups: Tensor, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
    """Photos to keep, and photos to hold out, until enough have been held out or all have had a turn.

    A group is held out whole, and one photo stands for it. No class ever loses its last group.
    """
    leaders = one_of_each(groups)
    leaders = leaders[torch.randperm(len(leaders), generator=generator)]
    dealt = [leaders[members] for members in members_by(labels[leaders]) if len(members) > 1]
    if not dealt:
        return
    order = torch.cat(dealt)
    count = max(_FEWEST_FOLDS, len(order) // HELD_OUT_PHOTOS)
    done = 0
    for fold in range(min(count, len(order))):
        held = order[fold::count]
        yield torch.isin(groups, groups[held], invert=True).nonzero()[:, 0], held
        if (done := done + len(held)) >= HELD_OUT_PHOTOS:
            return


def members_by(keys: Tensor) -> tuple[Tensor, ...]:
    """The positions of each distinct key, in the keys' order."""
    return keys.argsort(stable=True).split(keys.unique(return_counts=True)[1].tolist())
