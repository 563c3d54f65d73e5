"""From ranked candidates to a label."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

VOTE_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the whole photos' cosine in a score, from boxes alone to kNN
_FEWEST_VOTERS = 3


@dataclass(frozen=True)
class Vote:
    label: str
    votes: int
    confidence: float  # a calibrated probability; with `paper`, votes over k


class Ballot:
    """Counts the votes of a gallery's photos: with fitted `weights`, or else one each."""

    def __init__(self, labels: Sequence[str], weights: Sequence["VoteWeights"]) -> None:
        self.classes = class_numbers(labels)
        self._labels, self._weights = labels, weights
        self._names, self._sizes = list(dict.fromkeys(labels)), self.classes.bincount()

    def count(self, voters: list[int], scores: Tensor, whole_photo: float, ties: str) -> list[Vote]:
        """Each class that got a vote, best first."""
        labels = [self._labels[photo] for photo in voters]
        counts = Counter(labels)
        if self._weights:
            weights = weights_for(whole_photo, self._weights)
            voted, _ = weighted_vote(scores.double()[None], self.classes[None, voters], self._sizes, weights)
            confidences = dict(zip(labels, voted[0].tolist(), strict=True))
        else:
            confidences = {label: votes / len(voters) for label, votes in counts.items()}
        order = best_first(confidences, labels if ties == "rank" else self._names)
        return [Vote(label, counts[label], confidences[label]) for label in order]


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


def class_numbers(labels: Iterable[Hashable]) -> Tensor:
    """Each label's number, counting classes from 0 in the order that they first appear."""
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    return torch.from_numpy(np.fromiter(map(numbers.__getitem__, labels), np.int64))
