"""Which photos to hold out of a gallery, so that they can stand in for new ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

HELD_OUT_PHOTOS = 1000  # enough to calibrate on
ROWS_AT_ONCE = 256
_FEWEST_FOLDS = 5
_COPY_DISTANCE = 0.07  # 1 − cosine, which covers a mirrored, cropped, shrunk or recompressed copy
_COPY_SHARE = 0.12  # of the mean distance, for galleries whose photos all look alike


@dataclass(frozen=True)
class Kinship:
    """A number for each photo, in each tensor."""

    classes: Tensor
    copies: Tensor  # shared by near-duplicates within a class, which count as one photo
    groups: Tensor  # shared by those too, and by what the owner grouped. A group is held out whole

    @classmethod
    def find(cls, embeddings: Tensor, classes: Tensor, given: Sequence[int] | None = None) -> "Kinship":
        least, links = least_copy_cosine(embeddings), []
        for members in members_by(classes):
            links.append(members[close_pairs(embeddings[members], embeddings[members], least)])
        copies = connected(torch.cat(links), len(classes))
        return cls(classes, copies, torch.tensor(given) if given else copies).joining(torch.cat(links))

    def joining(self, links: Tensor) -> "Kinship":
        """With the two photos of each of the (pairs, 2) `links` in one group."""
        return replace(self, groups=connected(self.groups[links], len(self.groups))[self.groups])

    def can_be_held_out(self) -> Tensor:
        """True for each photo whose class has another group."""
        return torch.stack([self.classes, self.groups]).unique(dim=1)[0].bincount()[self.classes] > 1

    def unchecked(self, labels: Sequence[str]) -> tuple[str, ...]:
        """The classes that cannot be held out."""
        return tuple(dict.fromkeys(compress(labels, (~self.can_be_held_out()).tolist())))


def least_copy_cosine(embeddings: Tensor) -> float:
    return 1 - max(min(_COPY_DISTANCE, _COPY_SHARE * (1 - float(embeddings.mean(0).square().sum()))), 1e-3)


def close_pairs(first: Tensor, second: Tensor, least: float) -> Tensor:
    """A row of `first` and one of `second`, wherever their cosine reaches `least`: (pairs, 2)."""
    starts = range(0, len(first), ROWS_AT_ONCE)
    found = [(first[start : start + ROWS_AT_ONCE] @ second.T >= least).nonzero().cpu() for start in starts]
    return torch.cat([pairs + torch.tensor([start, 0]) for start, pairs in zip(starts, found, strict=True)])


def connected(links: Tensor, count: int) -> Tensor:
    """A number for each of `count` things, which those that a chain of (pairs, 2) `links` joins share."""
    graph = coo_array(([True] * len(links), tuple(links.T.numpy())), shape=(count, count))
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()


def one_of_each(groups: Tensor) -> Tensor:
    """The first photo of each group."""
    return torch.stack([members[0] for members in members_by(groups)])


def folds(kinship: Kinship, generator: torch.Generator, *, every_photo: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """Photos to keep, and photos to ask about, whose classes are all among those kept.

    Unless `every_photo` is wanted, one photo stands for its copies, and the folds end once enough have had a turn.
    """
    classes, groups = kinship.classes, kinship.groups
    asked = torch.arange(len(classes)) if every_photo else one_of_each(kinship.copies)
    asked = asked[kinship.can_be_held_out()[asked]]
    if not len(asked):
        return
    leaders = one_of_each(groups)
    leaders = leaders[torch.randperm(len(leaders), generator=generator)]
    leaders = leaders[torch.isin(groups[leaders], groups[asked])]
    order = leaders[classes[leaders].argsort(stable=True)]
    count = _FEWEST_FOLDS if every_photo else max(_FEWEST_FOLDS, len(asked) // HELD_OUT_PHOTOS)
    done = 0
    for fold in range(min(count, len(order))):
        out = torch.isin(groups, groups[order[fold::count]])
        held = asked[out[asked] & torch.isin(classes[asked], classes[~out])]
        if len(held):
            yield (~out).nonzero()[:, 0], held
        if (done := done + len(held)) >= HELD_OUT_PHOTOS and not every_photo:
            return


def members_by(keys: Tensor) -> tuple[Tensor, ...]:
    """The positions of each distinct key, in the keys' order."""
    return keys.argsort(stable=True).split(keys.unique(return_counts=True)[1].tolist())
