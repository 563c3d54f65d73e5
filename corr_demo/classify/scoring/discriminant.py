"""A linear map under which the photos of a class are alike, in closed form and from any number of photos."""

import torch
import torch.nn.functional as F
from torch import Tensor

WIDTH = 256  # of a mapped vector
_LEAST_SHRINKAGE = 0.1
_NOISE = 0.2  # between-class variance at which a direction keeps half of its weight
_FLOOR = 0.01  # what every direction is credited with
_LOOKS = 0.5  # the least variance within classes that the map keeps, over that between them
_MOST_DIMENSIONS, _SKETCH = 2048, 1024  # the cost grows with their cube, so wider features are first projected


def discriminant(features: Tensor, labels: Tensor) -> Tensor:
    """Fit an affine map, (D + 1, WIDTH), to (photos, samples, D) features and their labels, which count from 0.

    It whitens the variation within classes, then fades the directions in which classes do not differ.
    """
    photos, _, dimensions = features.shape
    if dimensions > _MOST_DIMENSIONS:
        sketch = torch.randn(dimensions, _SKETCH, generator=torch.Generator().manual_seed(0)).to(features.device)
        narrow = discriminant(features @ sketch, labels)
        return torch.cat([sketch @ narrow[:-1], narrow[-1:]])
    sizes = labels.bincount()
    means = features.new_zeros(len(sizes), dimensions).index_add_(0, labels, features.mean(1)) / sizes[:, None]
    centre = means.mean(0)
    residuals = (features - means[labels, None]).flatten(0, 1)
    within = residuals.T @ residuals / len(residuals)

    # The fewer the photos, the less their covariance is trusted over a round one.
    shrinkage = max(_LEAST_SHRINKAGE, dimensions / (dimensions + photos - len(sizes)))
    level = max(float(within.trace()), 0.05 * float((features - centre).square().sum(-1).mean()), 1e-12) / dimensions
    whitening = whitening_of((1 - shrinkage) * within, shrinkage * level)

    spread = (means - centre) @ whitening
    _, deviations, axes = torch.linalg.svd(spread / len(spread) ** 0.5, full_matrices=False)
    width = min(WIDTH, dimensions)
    between = deviations[: min(width, len(sizes) - 1)].square()
    axes = _completed(axes[: len(between)].T, width)
    between = F.pad(between, (0, width - len(between)))
    weights = (between + _FLOOR) / (between + _NOISE)
    # A few distinct classes would otherwise leave only their own directions, and all of a class would look the same.
    fewness = max(0, 1 - 2 * len(sizes) / WIDTH)
    least = fewness * (_LOOKS * (weights * between).sum() - weights.sum()) / len(weights)
    linear = whitening @ axes * weights.maximum(least).sqrt()
    return torch.cat([linear, -centre[None] @ linear])


def whitening_of(covariance: Tensor, ridge: float) -> Tensor:
    """Return a (D, D) matrix that makes rows of this covariance, plus `ridge` in every direction, round."""
    identity = torch.eye(len(covariance), device=covariance.device)
    lower = torch.linalg.cholesky(covariance + ridge * identity)
    return torch.linalg.solve_triangular(lower.T, identity, upper=True)


def _completed(axes: Tensor, width: int) -> Tensor:
    """Add orthogonal columns until there are `width`. They are seeded, so every machine keeps the same ones."""
    seeded = torch.randn(len(axes), width - axes.shape[1], generator=torch.Generator().manual_seed(0))
    return torch.linalg.qr(torch.cat([axes, seeded.to(axes.device)], dim=1)).Q
