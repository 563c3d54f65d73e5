"""Which photos to hold out of a gallery, so that they can stand in for new ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from corr_demo.classify.shots import shot_links
from corr_demo.common.numbering import members_by, number_by_appearance
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import BLOCK, Vectors

HELD_OUT_PHOTOS = 1000  # enough to calibrate on
FEWEST_FOLDS = 5
_COMPARED_WHOLE, _CENTRES_A_PHOTO = 10_000, 5
_COPY_DISTANCE = 0.07  # 1 − cosine, which covers a mirrored, cropped, shrunk or recompressed copy
_COPY_SHARE = 0.12  # of the mean distance, for galleries whose photos all look alike


@dataclass(frozen=True)
class DuplicateGroups:
    """The photos that must be held out together. Each tensor has a number for each photo."""

    classes: Tensor
    copies: Tensor  # shared by near-duplicates within a class, which count as one photo
    groups: Tensor  # shared by those too, and by repeated shots or what the owner grouped. It is held out whole

    @classmethod
    def find(cls, gallery: Gallery, *, shots: bool = True) -> "DuplicateGroups":
        """Find the copies and, unless the owner gave groups, the repeated `shots`."""
        embeddings, classes, given = gallery.embeddings, gallery.class_numbers, gallery.index.groups
        least = least_copy_cosine(embeddings)
        links = torch.cat([copy_links(embeddings, members, least) for members in members_by(classes)])
        copies = connected(links, len(classes))
        if given or not shots:
            return cls(classes, copies, torch.tensor(given) if given else copies).joining(links)
        distinct = one_of_each_by_content(gallery.photos, copies)
        bursts = number_by_appearance(gallery.index.bursts or range(len(classes)))
        # Only one photo of each set of copies is clustered, so the others' bursts are joined here.
        in_bursts = torch.stack([torch.arange(len(bursts)), one_of_each(bursts)[bursts]], 1)
        links = torch.cat([shot_links(embeddings, classes, distinct, bursts), in_bursts])
        return cls(classes, copies, copies).joining(links)

    def sizes_of_shared(self) -> tuple[int, int]:
        """Return how many photos share their group with another, and how many such groups there are."""
        sizes = self.groups.bincount()
        return int(sizes[sizes > 1].sum()), int((sizes > 1).sum())

    def joining(self, links: Tensor) -> "DuplicateGroups":
        """Put the two photos of each of the (pairs, 2) `links` in one group."""
        return replace(self, groups=connected(self.groups[links], len(self.groups))[self.groups])

    def reordered(self, photos: Tensor) -> "DuplicateGroups":
        """Take these photos and number their groups afresh, so that nothing of the former order remains."""
        return DuplicateGroups(
            *(number_by_appearance(each[photos].tolist()) for each in (self.classes, self.copies, self.groups))
        )

    @property
    def specimens(self) -> Tensor:
        """A number that the photos of one class share within a group. A given group may span classes."""
        return self.groups * (int(self.classes.max()) + 1) + self.classes

    def can_be_held_out(self) -> Tensor:
        """Tell for each photo whether its class has another group."""
        return torch.stack([self.classes, self.groups]).unique(dim=1)[0].bincount()[self.classes] > 1

    def unchecked(self, labels: Sequence[str]) -> tuple[str, ...]:
        """Return the classes that cannot be held out."""
        return tuple(dict.fromkeys(compress(labels, (~self.can_be_held_out()).tolist())))


def content_order(photos: PhotoStore) -> Tensor:
    """Sort the photos by their hashes. Fitting uses this order, so that renaming a photo changes nothing."""
    return torch.tensor(sorted(range(len(photos)), key=photos.sha256))


def least_copy_cosine(embeddings: Vectors) -> float:
    """Return the cosine from which two photos count as copies of each other."""
    mean = torch.stack([block.sum(0) for _, block in embeddings.blocks()]).sum(0) / len(embeddings)
    return 1 - max(min(_COPY_DISTANCE, _COPY_SHARE * (1 - float(mean.square().sum()))), 1e-3)


def copy_links(embeddings: Vectors, photos: Tensor, least: float) -> Tensor:
    """Link each of the `photos` to one member of its set of copies, which reach the `least` cosine: (photos, 2)."""
    leaders = torch.arange(len(photos))
    for places in _neighbourhoods(embeddings, photos):
        for start, ours in enumerate(blocks := places.split(BLOCK)):
            vectors = embeddings[photos[ours]]
            for theirs in blocks[start:]:
                rows, columns = (vectors @ embeddings[photos[theirs]].T >= least).nonzero().cpu().T
                # Merged at once, since a thousand copies of a photo are a million pairs.
                pairs = leaders[torch.stack([ours[rows], theirs[columns]], 1)]
                if len(pairs := pairs[pairs[:, 0] != pairs[:, 1]]):
                    leaders = connected(pairs, len(photos))[leaders]
    some_member = torch.empty_like(photos).scatter(0, leaders, photos)
    return torch.stack([photos, some_member[leaders]], dim=1)


def _neighbourhoods(embeddings: Vectors, photos: Tensor) -> Sequence[Tensor]:
    """Cover the `photos` with overlapping sets of places, such that two copies all but surely share one.

    Each photo joins its nearest few of some √n centres, so comparing within the sets costs n·√n in place of n².
    """
    if len(photos) <= _COMPARED_WHOLE:
        return [torch.arange(len(photos))]
    shuffled = photos[torch.randperm(len(photos), generator=torch.Generator().manual_seed(0))]
    centres = embeddings[shuffled[: 4 * math.isqrt(len(photos))]]
    # Without what all photos share, no centre is near to nearly all of them.
    centres = F.normalize(centres - (mean := centres.mean(0)))
    blocks = (((block - mean) @ centres.T).topk(_CENTRES_A_PHOTO).indices for _, block in embeddings.blocks(photos))
    return [each // _CENTRES_A_PHOTO for each in members_by(torch.cat(list(blocks)).flatten().cpu())]


def connected(links: Tensor, count: int) -> Tensor:
    """Number the connected components of a graph with `count` nodes, whose edges are the (pairs, 2) `links`."""
    graph = coo_array((np.ones(len(links), bool), tuple(links.T.numpy())), shape=(count, count))
    return torch.from_numpy(connected_components(graph, directed=False)[1]).long()


def one_of_each(groups: Tensor) -> Tensor:
    """Return the first photo of each group."""
    return torch.from_numpy(np.unique(groups.numpy(), return_index=True)[1])


def one_of_each_by_content(photos: PhotoStore, groups: Tensor) -> Tensor:
    """Return a photo of each group, in the order of their hashes, so that names make no difference."""
    order = content_order(photos)
    return order[one_of_each(groups[order]).sort().values]


def folds(
    duplicates: DuplicateGroups, generator: torch.Generator, *, every_photo: bool, fewest: int = FEWEST_FOLDS
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the photos to keep and the photos to hold out. Every held-out photo's class is among those kept.

    Unless `every_photo` is wanted, one photo stands for its copies, and the folds end once enough have had a turn.
    """
    classes, groups = duplicates.classes, duplicates.groups
    asked = torch.arange(len(classes)) if every_photo else one_of_each(duplicates.copies)
    asked = asked[duplicates.can_be_held_out()[asked]]
    if not len(asked):
        return
    leaders = one_of_each(groups)
    leaders = leaders[torch.randperm(len(leaders), generator=generator)]
    leaders = leaders[torch.isin(groups[leaders], groups[asked])]
    order = leaders[classes[leaders].argsort(stable=True)]
    count = fewest if every_photo else max(fewest, len(asked) // HELD_OUT_PHOTOS)
    done = 0
    for fold in range(min(count, len(order))):
        out = torch.isin(groups, groups[order[fold::count]])
        held = asked[out[asked] & torch.isin(classes[asked], classes[~out])]
        if len(held):
            yield (~out).nonzero()[:, 0], held
        if (done := done + len(held)) >= HELD_OUT_PHOTOS and not every_photo:
            return
