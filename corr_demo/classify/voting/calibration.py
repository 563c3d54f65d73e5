"""The weighted vote's formula, and fitting its weights to how held-out photos were ranked."""

from typing import NamedTuple

import torch
from scipy.optimize import minimize
from torch import Tensor


class VoteWeights(NamedTuple):
    """The parameters of `weighted_vote`."""

    log_temperature: float
    log_sharpness: float
    balance: float
    background: float
    mixing_logit: float


_PRIOR = VoteWeights(log_temperature=-2.9, log_sharpness=-0.2, balance=0.5, background=0.2, mixing_logit=-4.2)
_DEVIATIONS = VoteWeights(0.4, 0.5, 0.5, 0.15, 1.0)  # of the prior, around those means
_FIRMNESS = 4  # of a gallery's own weights as the prior, so that a few unlucky photos do not overturn them


class HeldOutScores(NamedTuple):
    """Q held-out photos, each with its candidates from best to worst."""

    scores: Tensor  # (Q, N)
    labels: Tensor  # (Q, N)
    truth: Tensor  # (Q,)
    chances_of_none: Tensor  # (Q,)


def weighted_vote(scores: Tensor, labels: Tensor, class_sizes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the probability of each voter's class, (Q, k), and of any one class that has no voter, (Q,).

    A class's strength is (Σ exp((score − background) / temperature) / size^balance)^sharpness over its voters, with
    sizes relative to their geometric mean. One more unit of strength is spread over all classes, so that weak
    matches give a low probability even where they agree. The result is then mixed with a uniform
    distribution, for the chance that the vote misleads however clear it is.
    """
    log_temperature, log_sharpness, balance, background, mixing_logit = weights
    agree = labels[:, :, None] == labels[:, None, :]
    logits = (scores - background) / log_temperature.exp()
    log_sizes = class_sizes.double().log()
    log_mass = (
        logits[:, None, :].where(agree, -torch.inf).logsumexp(2) - balance * (log_sizes - log_sizes.mean())[labels]
    )
    log_strengths = log_sharpness.exp() * log_mass
    log_total = (log_strengths - agree.sum(2).double().log()).logsumexp(1).logaddexp(scores.new_zeros(()))
    mixing = mixing_logit.sigmoid()
    unvoted = (mixing + (1 - mixing) * (-log_total).exp()) / len(class_sizes)
    return (1 - mixing) * (log_strengths - log_total[:, None]).exp() + unvoted[:, None], unvoted


def fit_vote(
    held_out: HeldOutScores | None, k: int, class_sizes: Tensor, prior: VoteWeights | None = None
) -> tuple[VoteWeights, float]:
    """Return the most probable weights for k voters, and their mean log loss. Few photos leave them near the prior.

    Every class counts the same, however few photos it has.
    """
    if held_out is None:
        return _PRIOR, 0.0
    scores, labels, truth = held_out.scores[:, :k].double(), held_out.labels[:, :k], held_out.truth
    shares = 1 / truth.bincount()[truth].double()
    shares /= shares.sum()
    smoothing = 1 / (len(truth) + 2)  # Platt's label smoothing: no run of right answers proves that all will be
    # Held-out photos seldom show where trust should end, so it is taken to end a little under their weakest matches.
    expected = prior or _PRIOR._replace(background=float(scores[:, 0].quantile(0.01)) - _DEVIATIONS.background)
    firmness = 1 if prior is None else _FIRMNESS
    usual, deviations = (torch.tensor(each, dtype=torch.float64) for each in (expected, _DEVIATIONS))

    def log_loss(values: Tensor) -> Tensor:
        voted, unvoted = weighted_vote(scores, labels, class_sizes, values)
        right = torch.where(labels == truth[:, None], voted, unvoted[:, None]).amax(1)
        right = (1 - held_out.chances_of_none) * right + held_out.chances_of_none / len(class_sizes)
        return -(shares * ((1 - smoothing) * right.log() + smoothing * (1 - right).clamp_min(1e-12).log())).sum()

    def objective(steps: Tensor) -> tuple[float, object]:
        with torch.enable_grad():
            steps = torch.tensor(steps, requires_grad=True)
            total = len(truth) * log_loss(usual + deviations * steps) + firmness * steps.square().sum() / 2
            return total.item(), torch.autograd.grad(total, steps)[0].numpy()

    best = minimize(objective, [0.0] * len(usual), jac=True, bounds=[(-4, 4)] * len(usual), tol=1e-6)
    values = usual + deviations * torch.from_numpy(best.x)
    return VoteWeights(*values.tolist()), float(log_loss(values))
