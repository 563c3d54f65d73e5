"""From ranked candidates to a label."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

VOTE_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the whole photos' cosine in a score, from boxes alone to kNN
_FEWEST_VOTERS = 3


def best_first(confidences: Mapping[str, float], precedence: Iterable[str]) -> list[str]:
    """The labels by their confidence. A tie goes to the one that comes first in `precedence`."""
    contenders = [label for label in dict.fromkeys(precedence) if label in confidences]
    return sorted(contenders, key=lambda label: -confidences[label])


def suitable_k(labels: Iterable[str], most: int) -> int:
    """As many voters as the smallest class has photos, so that it is not outvoted for being small."""
    return min(most, max(min(Counter(labels).values()), _FEWEST_VOTERS))


@dataclass(frozen=True)
class VoteWeights:
    """The parameters of `weighted_vote`."""

    log_temperature: float
    log_sharpness: float
    balance: float
    background: float
    slip_logit: float


def weights_for(whole_photo: float, fitted: Sequence[VoteWeights]) -> Tensor:
    """The weights for scores with that share of the whole photos' cosine, between those fitted at VOTE_SHARES."""
    columns = zip(*(vars(each).values() for each in fitted), strict=True)
    return torch.tensor([np.interp(whole_photo, VOTE_SHARES, column) for column in columns])


def weighted_vote(scores: Tensor, labels: Tensor, class_sizes: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The probability of each voter's class, (Q, k), and of any one class that has no voter, (Q,).

    A class's strength is (Σ exp((score − background) / temperature) / size^balance)^sharpness over its voters, with
    sizes relative to their geometric mean. One more unit of strength is spread over all classes, so that weak
    matches give a low probability even where they agree. So is the `slip`: the chance that the vote misleads,
    however clear it is.
    """
    log_temperature, log_sharpness, balance, background, slip_logit = weights
    agree = labels[:, :, None] == labels[:, None, :]
    logits = (scores - background) / log_temperature.exp()
    log_sizes = class_sizes.double().log()
    log_mass = (
        logits[:, None, :].where(agree, -torch.inf).logsumexp(2) - balance * (log_sizes - log_sizes.mean())[labels]
    )
    log_strengths = log_sharpness.exp() * log_mass
    log_total = (log_strengths - agree.sum(2).double().log()).logsumexp(1).logaddexp(scores.new_zeros(()))
    slip = slip_logit.sigmoid()
    unvoted = (slip + (1 - slip) * (-log_total).exp()) / len(class_sizes)
    return (1 - slip) * (log_strengths - log_total[:, None]).exp() + unvoted[:, None], unvoted


def class_numbers(labels: Iterable[str]) -> Tensor:
    """Each label's number, counting classes from 0 in the order that they first appear."""
    numbers: dict[str, int] = {}
    return torch.tensor([numbers.setdefault(label, len(numbers)) for label in labels])
