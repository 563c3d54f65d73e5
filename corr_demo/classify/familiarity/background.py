"""Tells the gallery's kinds of thing from everything else, by a ridge regression against photos of the wide world."""

import torch
import torch.nn.functional as F
from torch import Tensor

_BACKGROUND_WEIGHT, _RIDGE = 0.3, 1.0
_OWN_KIND = 0.2  # a background photo that scores more shows one of the gallery's classes, and is left out
_ROUNDS = 4
_ALIKE = 1.5  # times the length of the gallery's mean embedding
_MOST_CLASSES = 100  # beyond this, they have no columns of their own


def fit_kinds(embeddings: Tensor, classes: Tensor, background: Tensor) -> Tensor:
    """Fit a linear map that gives about 1 for a photo's own class, and 0 for the (photos, D) `background`.

    Only the embeddings' first D values are used, since those mean the same in every frame.
    """
    own, count = F.normalize(embeddings[:, : background.shape[1]]), int(classes.max()) + 1
    targets = own.new_ones(len(own), 1)
    if count <= _MOST_CLASSES:
        # This last column is for a photo that lies between classes, so it counts as much as the classes are alike.
        targets = torch.cat([F.one_hot(classes).to(own), targets * (_ALIKE * own.mean(0).norm()).clamp_max(1)], 1)
    gram, moments = own.T @ own + _RIDGE * torch.eye(own.shape[1], device=own.device), own.T @ targets
    weights = background.new_full([len(background)], _BACKGROUND_WEIGHT)
    for _ in range(_ROUNDS):
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + background.T * weights @ background))
        kinds, leverage = inverse @ moments, weights * (background @ inverse * background).sum(1)
        without_itself = kind_scores(background, kinds) / (1 - leverage)
        weights = _BACKGROUND_WEIGHT * (without_itself < _OWN_KIND)
    return kinds


def kind_scores(embeddings: Tensor, kinds: Tensor) -> Tensor:
    return (F.normalize(embeddings[:, : len(kinds)]) @ kinds).amax(1)
