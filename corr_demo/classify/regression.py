"""Logistic regression, with its regularisation chosen on held-out photos."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from corr_demo.classify.groups import DuplicateGroups, folds
from corr_demo.common.threads import one_blas_thread

_ALPHAS = tuple(0.1 / 4**step for step in range(5))  # for inputs whose mean square distance from their centre is 1
_TUNING_CLASSES, _TUNING_PHOTOS = 50, 100  # the best alpha depends on the size of a class, so some classes will do
_TUNING_DIMENSIONS = 128  # alpha is chosen on this many principal components, for speed
_ITERATIONS = 50


def logistic_regression(inputs: Tensor, classes: Tensor, duplicates: DuplicateGroups) -> Tensor:
    """Fit (photos, D) inputs to classes from 0, and return an affine map to logits, (D + 1, classes).

    Every class counts the same, however few photos it has.
    """
    if not classes.any():  # a fold can be left with a single class
        return inputs.new_zeros(inputs.shape[1] + 1, 1)
    centre = inputs.mean(0)
    scale = (inputs - centre).square().sum(1).mean().sqrt().clamp_min(1e-6)
    inputs = (inputs - centre) / scale
    # The best weights lie in the span of the photos, so a few photos need only as many dimensions.
    span = torch.linalg.qr(inputs.T).Q if len(inputs) < len(centre) else None
    if span is not None:
        inputs = inputs @ span
    with one_blas_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # further steps no longer change the accuracy
        warnings.filterwarnings("ignore", "The number of unique classes")  # a class may well have a single photo
        model = _model().set_params(alpha=best_alpha(inputs, duplicates)).fit(inputs.numpy(), classes.numpy())
    weights, offsets = (torch.tensor(each, dtype=inputs.dtype) for each in (model.coef_.T, model.intercept_))
    weights = (weights if span is None else span @ weights) / scale
    matrix = torch.cat([weights, (offsets - centre @ weights)[None]])
    return matrix if matrix.shape[1] > 1 else torch.cat([-matrix, matrix], dim=1) / 2  # two classes get one column


def best_alpha(inputs: Tensor, duplicates: DuplicateGroups) -> float:
    """Find the strength of regularisation that gives held-out photos the least log loss."""
    photos = (duplicates.classes < _TUNING_CLASSES).nonzero()[:, 0]
    axes = randomized_svd(inputs[photos].numpy(), _TUNING_DIMENSIONS, n_iter=2, random_state=0)[2]
    inputs, duplicates = inputs[photos] @ torch.from_numpy(axes.T), duplicates.reordered(photos)
    losses, done = np.zeros(len(_ALPHAS)), 0
    for kept, held in folds(duplicates, torch.Generator().manual_seed(0), every_photo=False):
        model, known, truth = _model(), duplicates.classes[kept].numpy(), duplicates.classes[held].numpy()
        if len(set(known)) < 2:
            continue
        for at, alpha in enumerate(_ALPHAS):
            found = model.set_params(alpha=alpha).fit(inputs[kept].numpy(), known).predict_proba(inputs[held].numpy())
            losses[at] += log_loss(truth, found, labels=model.classes_, normalize=False)
        if (done := done + len(held)) >= _TUNING_PHOTOS:
            break
    return _ALPHAS[int(losses.argmin()) if done else len(_ALPHAS) // 2]


def _model() -> LogisticRegression:
    return LogisticRegression(class_weight="balanced", tol=1e-6, max_iter=_ITERATIONS, warm_start=True)
