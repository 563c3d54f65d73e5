"""What every aggregator does: let the best k candidates vote, and name a winner."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from corr_demo.classify.ranking import OutOfFold, Ranking
from corr_demo.classify.settings import Settings
from corr_demo.gallery.gallery import Gallery

_TRUST_IN_A_CORRECTION = 0.98

VoteParameters = Sequence[Mapping[str, float]]
"""What an aggregator has learnt, ready for JSON."""


@dataclass(frozen=True)
class Vote:
    """How one class fared.

    Attributes:
        label: The class.
        votes: How many of the k voters are of this class.
        confidence: Its probability, from 0 to 1.
    """

    label: str
    votes: int
    confidence: float


@dataclass(frozen=True)
class Prediction:
    """One query's class probabilities, and the vote that gave them."""

    probabilities: dict[str, float]
    votes: list[Vote]  # the winner, and then the runners-up
    calibrated: bool
    order: Sequence[int] = ()  # the places of the ranking's candidates, best first


class Aggregator(ABC):
    """Counts the votes of one gallery's photos. A subclass says what a vote is worth."""

    calibrated: ClassVar[bool]  # whether its probabilities have been fitted to how often they come true

    def __init__(self, gallery: Gallery, parameters: VoteParameters) -> None:
        self._labels, self._names, self._classes = gallery.index.labels, list(gallery.classes), gallery.class_numbers
        self.class_sizes, self.parameters = self._classes.bincount(), parameters

    @classmethod
    def settings_for(cls, labels: Sequence[str], usual: Settings, k: int | None, *, to_the_letter: bool) -> Settings:
        """Suit a recipe's usual settings to a gallery with these labels, before anything is fitted."""
        n = min(usual.n, len(labels))
        return usual.replace(n=n, k=min(usual.k, n) if k is None else k)

    @classmethod
    def fit(
        cls, held_out: Sequence[OutOfFold], classes: Tensor, settings: Settings, fixed: Collection[str]
    ) -> tuple[Settings, VoteParameters]:
        """Learn from how held-out photos were ranked. It may change the settings, but not those that are `fixed`."""
        return settings, ()

    def refit(self, ranked: Sequence[OutOfFold], settings: Settings) -> VoteParameters:
        """Adjust what was learnt to how some new photos were ranked with these settings."""
        return self.parameters

    @abstractmethod
    def probabilities(self, classes: Tensor, scores: Tensor, whole_photo: float) -> Tensor:
        """Return a probability for every class, from the voters' classes and scores, (k,) each.

        `whole_photo` is the share of those scores that is the whole photos' cosine.
        """

    def predict(
        self, ranking: Ranking, settings: Settings, chance_of_none: float = 0.0, taught_copy: int | None = None
    ) -> Prediction:
        """Let the best k vote. The chance that the photo is of no class is spread evenly over them all.

        `taught_copy` is the place of a candidate that is this very photo, as a person has labelled it. It decides.
        """
        share = 1.0 if ranking.patch_scores is None else settings.whole_photo
        order = ranking.best_first(share)
        if taught_copy is not None:
            order.sort(key=lambda place: place != taught_copy)
        places = order[: settings.k]
        voters = [ranking.candidates[place] for place in places]
        values = self.probabilities(self._classes[voters], ranking.scores(share)[places], share)
        if taught_copy is not None:
            values = values * (1 - _TRUST_IN_A_CORRECTION)
            values[self._classes[voters[0]]] += _TRUST_IN_A_CORRECTION
        mixed = (1 - chance_of_none) * values + chance_of_none / len(values)
        earned, probabilities = (dict(zip(self._names, each.tolist(), strict=True)) for each in (values, mixed))
        counts = Counter(self._labels[voter] for voter in voters)
        voted = {label: earned[label] for label in counts}
        labels = best_first(voted, counts if settings.ties == "rank" else self._names)
        votes = [Vote(label, counts[label], probabilities[label]) for label in labels]
        return Prediction(probabilities, votes, self.calibrated, order)


def best_first(confidences: Mapping[str, float], precedence: Iterable[str]) -> list[str]:
    """Sort the labels by their confidence. A tie goes to the one that comes first in `precedence`."""
    contenders = [label for label in dict.fromkeys(precedence) if label in confidences]
    return sorted(contenders, key=lambda label: -confidences[label])
