"""Let a fitted metric tell new classes apart at once, without fitting it again.

A metric fades the directions in which its own classes do not differ, and a new class often lies along one. So each new
class gets an output of its own in the map of photos, and a column of evidence. Both come from ridge
regressions against its nearest photos, so the gallery's size hardly matters.
"""

import torch
from torch import Tensor

from corr_demo.classify.scoring.metric import affine, cell_attention
from corr_demo.common.numbering import even_sample
from corr_demo.gallery.gallery import Gallery

_MOST_PHOTOS = 64  # of the new classes
_NEAREST_PHOTOS, _RANDOM_PHOTOS, _CELL_PHOTOS = 128, 128, 48
_CELLS = 16  # a photo's most attended
_PHOTO_WEIGHT = 4.0  # times the usual length of a mapped photo
_EVIDENCE, _HANDICAP = 10.0, 2.0  # logits; more evidence would take photos from the other classes


def outputs_for(gallery: Gallery, classes: Tensor, photo_map: Tensor) -> tuple[Tensor, Tensor]:
    """Return a column for each of a gallery's new `classes`: to go beside a `photo_map`, and for the evidence map."""
    labels, embeddings, store = gallery.class_numbers, gallery.embeddings, gallery.photos
    is_new = torch.isin(labels, classes)
    new = is_new.nonzero()[:, 0]
    new = new[even_sample(labels[new], _MOST_PHOTOS)]
    others = _other_photos(gallery, new, ~is_new)

    def targets(photos: Tensor) -> Tensor:
        return (labels[photos, None] == classes).float().to(gallery.device)

    photos = torch.cat([new, others])
    length = affine(embeddings[photos], photo_map.to(gallery.device)).norm(dim=1).median()
    by_photo = _PHOTO_WEIGHT * length * _regression(embeddings[photos], targets(photos))

    photos = torch.cat([new, others[:: len(others) // _CELL_PHOTOS + 1]])
    cells = store.cells(photos, cell_attention(store.attention(photos)).topk(_CELLS).indices).flatten(0, 1)
    by_cell = _EVIDENCE * _regression(cells, targets(photos).repeat_interleave(_CELLS, 0))
    by_cell[-1] -= _HANDICAP
    return by_photo.cpu(), by_cell.cpu()


def _other_photos(gallery: Gallery, new: Tensor, is_other: Tensor) -> Tensor:
    """Choose the photos that are nearest to the `new` ones, and some at random."""
    if not len(others := is_other.nonzero()[:, 0]):
        return others
    nearest = gallery.embeddings.nearest(gallery.embeddings[new], min(_NEAREST_PHOTOS, len(others)), is_other)[1]
    in_turn = [*dict.fromkeys(nearest.T.flatten().tolist())][:_NEAREST_PHOTOS]
    at_random = others[torch.randperm(len(others), generator=torch.Generator().manual_seed(0))[:_RANDOM_PHOTOS]]
    return torch.tensor([*dict.fromkeys([*in_turn, *at_random.tolist()])])


def _regression(features: Tensor, targets: Tensor) -> Tensor:
    """Fit an affine map to targets of 0 and 1, and scale it so that it gives just those values on average."""
    mean = features.mean(0)
    centred, is_wide = features - mean, len(features) < features.shape[1]
    gram = centred @ centred.T if is_wide else centred.T @ centred  # whichever is smaller
    gram += (gram.trace() / len(gram) + 1e-6) * torch.eye(len(gram), device=gram.device)
    solved = torch.cholesky_solve(targets if is_wide else centred.T @ targets, torch.linalg.cholesky(gram))
    weights = centred.T @ solved if is_wide else solved
    own, rest = (((centred @ weights) * each).sum(0) / each.sum(0).clamp_min(1) for each in (targets, 1 - targets))
    return torch.cat([weights, -(mean @ weights + rest)[None]]) / (own - rest).clamp_min(0.01)
