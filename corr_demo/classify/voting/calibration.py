"""Choosing k and the vote's weights, from how held-out photos were ranked."""

from dataclasses import astuple, replace
from typing import NamedTuple

import torch
from scipy.optimize import minimize
from torch import Tensor

from corr_demo.classify.voting.aggregator import VoteWeights, weighted_vote

_USUAL = VoteWeights(log_temperature=-2.9, log_sharpness=-0.2, balance=0.5, background=0.2, slip_logit=-4.2)
_DOUBT = VoteWeights(0.4, 0.5, 0.5, 0.15, 1.0)  # the deviations of the prior around them


class Trials(NamedTuple):
    """Q held-out photos, each with its candidates from best to worst."""

    scores: Tensor  # (Q, N)
    labels: Tensor  # (Q, N)
    truth: Tensor  # (Q,)


def fit_vote(trials: Trials | None, k: int, class_sizes: Tensor) -> tuple[VoteWeights, float]:
    """The most probable weights for k voters, and their mean log loss. With few trials, they stay near the usual ones.

    Every class counts the same, however few photos it has.
    """
    if trials is None:
        return _USUAL, 0.0
    scores, labels, truth = trials.scores[:, :k].double(), trials.labels[:, :k], trials.truth
    shares = 1 / truth.bincount()[truth].double()
    shares /= shares.sum()
    luck = 1 / (len(truth) + 2)  # Platt's allowance: no run of right answers proves that all will be right
    # Held-out photos seldom show where trust should end, so it is taken to end a little under their weakest matches.
    expected = replace(_USUAL, background=float(scores[:, 0].quantile(0.01)) - _DOUBT.background)
    usual, doubt = (torch.tensor(astuple(each), dtype=torch.float64) for each in (expected, _DOUBT))

    def log_loss(values: Tensor) -> Tensor:
        voted, unvoted = weighted_vote(scores, labels, class_sizes, values)
        right = torch.where(labels == truth[:, None], voted, unvoted[:, None]).amax(1)
        return -(shares * ((1 - luck) * right.log() + luck * (1 - right).clamp_min(1e-12).log())).sum()

    def objective(steps: Tensor) -> tuple[float, object]:
        with torch.enable_grad():
            steps = torch.tensor(steps, requires_grad=True)
            total = len(truth) * log_loss(usual + doubt * steps) + steps.square().sum() / 2
            return total.item(), torch.autograd.grad(total, steps)[0].numpy()

    best = minimize(objective, [0.0] * len(usual), jac=True, bounds=[(-4, 4)] * len(usual), tol=1e-6)
    values = usual + doubt * torch.from_numpy(best.x)
    return VoteWeights(*values.tolist()), float(log_loss(values))
