"""How much better a photo fits one class than it fits the gallery as a whole. A missing relative fits none.

This is the relative Mahalanobis distance, scaled by how far the photo is from the centre.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.scoring.discriminant import WIDTH, whitening_of

_RIDGE = 0.5  # of the mean variance within classes
_LEAD_WEIGHT = 0.35  # a stranger often lies between two classes


@dataclass(frozen=True)
class ClassModel:
    """One Gaussian for each class and one for them all, along the embeddings' R main axes."""

    centre: Tensor  # (E,)
    axes: Tensor  # (E, R)
    within: Tensor  # (R, R): whitens the variation within classes
    overall: Tensor  # (R, R): whitens all of it
    means: Tensor  # (classes, R), whitened by `within`
    ridge: Tensor  # the variance that is assumed off the axes

    @classmethod
    def fit(cls, embeddings: Tensor, classes: Tensor) -> "ClassModel":
        centre = embeddings.mean(0)
        centred, classes = embeddings - centre, classes.unique(return_inverse=True)[1]
        sizes = classes.bincount()
        means = centred.new_zeros(len(sizes), len(centre)).index_add_(0, classes, centred) / sizes[:, None]
        residuals = centred - means[classes]
        ridge = _RIDGE * residuals.square().mean().clamp_min(0.01 * centred.square().mean() + 1e-9)
        axes = _main_axes(centred)
        within, overall = (
            whitening_of(each.T @ each / len(each), float(ridge)) for each in (residuals @ axes, centred @ axes)
        )
        return cls(centre, axes, within, overall, means @ axes @ within, ridge)

    def membership(self, embeddings: Tensor) -> Tensor:
        centred = embeddings - self.centre
        along = centred @ self.axes
        whitened, off_the_axes = along @ self.within, (centred.square().sum(1) - along.square().sum(1)).clamp_min(0)
        gains = (along @ self.overall).square().sum(1, keepdim=True) - torch.cdist(whitened, self.means).square()
        best = gains.topk(min(2, len(self.means))).values
        distance = whitened.square().sum(1) + off_the_axes / self.ridge
        return (best[:, 0] + _LEAD_WEIGHT * (best[:, 0] - best[:, -1])) / distance.clamp_min(1)


def _main_axes(centred: Tensor) -> Tensor:
    """Find the principal axes, through whichever of the two Gram matrices is smaller."""
    if len(centred) > centred.shape[1]:
        return torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -WIDTH:]
    variances, photos = (each[..., -WIDTH:] for each in torch.linalg.eigh(centred @ centred.T))
    return F.normalize(centred.T @ photos, dim=0) * (variances > 1e-4 * variances[-1])
