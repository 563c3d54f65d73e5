"""A linear map under which the photos of a class are alike, in closed form and from any number of photos."""

import torch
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
    variances, axes = torch.linalg.eigh((1 - shrinkage) * within)
    whitening = axes * (variances.clamp_min(0) + shrinkage * level).rsqrt()

    spread = (means - centre) @ whitening
    between, axes = torch.linalg.eigh(spread.T @ spread / len(spread))
    between, axes = between[-WIDTH:].clamp_min(0), axes[:, -WIDTH:]
    weights = (between + _FLOOR) / (between + _NOISE)
    # A few distinct classes would otherwise leave only their own directions, and all of a class would look the same.
    fewness = max(0, 1 - 2 * len(sizes) / WIDTH)
    least = fewness * (_LOOKS * (weights * between).sum() - weights.sum()) / len(weights)
    linear = whitening @ axes * weights.maximum(least).sqrt()
    return torch.cat([linear, -centre[None] @ linear])
