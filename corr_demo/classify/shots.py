"""Find repeated shots of one specimen or scene, which would otherwise vouch for each other."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from corr_demo.classify.scoring.discriminant import whitening_of
from corr_demo.common.numbering import members_by
from corr_demo.gallery.vectors import Vectors

# The mean cosine between two clusters that are joined. Unrelated photos are near 0, and look-alikes reach the second.
_CLEAR_COSINE, _LIKELY_COSINE = 0.5, 0.3
_HABIT = 0.25  # where this share of a class are clearly repeated shots, the likely ones are taken to be so too
_RIDGE = 1 / 150  # of the variance within classes, so that only its main directions are flattened
_USUAL_SHOTS = 4  # nor those that only so many photos share, which in a small gallery are among the main ones
_COVARIANCE_PHOTOS = 4000
_MOST_AT_ONCE = 1000  # the cost of clustering grows with the square of this


def shot_links(embeddings: Vectors, classes: Tensor, photos: Tensor, bursts: Tensor) -> Tensor:
    """Link each of the `photos` to the first of its cluster of shots, within its class: (photos, 2).

    Shots of one specimen differ from their class in the same way. So do photos that only share a pose or a light,
    but such differences recur throughout the gallery, and whitening takes them out. Photos with the same
    number in `bursts` were taken within moments, and count as one shot however they look.
    """
    members = [photos[some] for some in members_by(classes[photos])]
    members = [some for some in members if len(some) > 2]  # two photos always differ from their mean in opposite ways
    links = [torch.empty(0, 2, dtype=torch.long)]
    if members:
        whitening = _whitening(embeddings, members)
        for some in members:
            centre = sum(block.sum(0) for _, block in embeddings.blocks(some)) / len(some)
            for part in _parts(embeddings, some):
                links.append(_clustered(part, (embeddings[part] - centre) @ whitening, bursts[part]))
    return torch.cat(links)


def _whitening(embeddings: Vectors, members: list[Tensor]) -> Tensor:
    each_class = max(_COVARIANCE_PHOTOS // len(members), 3)
    samples = (embeddings[some[:each_class]] for some in members[: _COVARIANCE_PHOTOS // each_class])
    residuals = torch.cat([sample - sample.mean(0) for sample in samples])
    within = residuals.T @ residuals / len(residuals)
    return whitening_of(within, max(_RIDGE, _USUAL_SHOTS / len(residuals)) * max(float(within.trace()), 1e-9))


def _parts(embeddings: Vectors, photos: Tensor) -> Iterator[Tensor]:
    """Halve a large class along its main direction, again and again. Shots seldom end up on different sides."""
    if len(photos) <= _MOST_AT_ONCE:
        yield photos
        return
    sample = embeddings[photos[:: len(photos) // 128]]
    direction = torch.linalg.svd(sample - sample.mean(0), full_matrices=False).Vh[0]
    places = torch.cat([block @ direction for _, block in embeddings.blocks(photos)]).cpu()
    for half in photos[places.argsort(stable=True)].chunk(2):
        yield from _parts(embeddings, half)


def _clustered(photos: Tensor, residuals: Tensor, bursts: Tensor) -> Tensor:
    unit = F.normalize(residuals).cpu().double()
    cosines = (unit @ unit.T).fill_diagonal_(-1)
    is_habit = (cosines.amax(1) >= _CLEAR_COSINE).double().mean() >= _HABIT
    distances = (1 - cosines).clamp_min(0).masked_fill(bursts[:, None] == bursts, 0)
    tree = linkage(squareform(distances.numpy(), checks=False), "average")
    clusters = torch.from_numpy(fcluster(tree, 1 - (_LIKELY_COSINE if is_habit else _CLEAR_COSINE), "distance")).long()
    firsts = photos.new_zeros(len(photos) + 1).scatter_reduce(0, clusters, photos, "amin", include_self=False)
    return torch.stack([photos, firsts[clusters]], dim=1)
