"""The classifier: a recipe, a gallery, and what was fitted to the gallery's labels."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat

from torch import Tensor

from corr_demo.classify.assessment import ClassAccuracy
from corr_demo.classify.familiarity.judge import Judge, Judgement
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.linear import LinearBaseline
from corr_demo.classify.ranking import Ranking, Request
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.scorer import Parameters
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Prediction, VoteParameters
from corr_demo.gallery.gallery import Gallery


@dataclass(frozen=True)
class Fitted:
    """Everything that depends on the labels, as plain values and tensors on the CPU."""

    settings: Settings
    limits: dict[str, float]  # the lowest familiar value of each measure
    votes: VoteParameters = ()
    held_out: int = 0  # the photos that were cross-validated
    right: int = 0  # and how many of them got their own label
    scorer: Parameters = field(default_factory=dict)
    linear: Tensor | None = None  # without it, the baseline is fitted when it is first used
    checks: Parameters = field(default_factory=dict)  # of familiarity; without them, only the cosine is checked
    interval: tuple[float, float] | None = None  # of the accuracy
    classes: Sequence[ClassAccuracy] = ()
    allows_for_none: bool = False  # whether the vote was fitted with a chance that a photo is of none of the classes
    usual_familiarity: dict[str, float] = field(default_factory=dict)  # by class; half of its photos reach this
    fixed: Sequence[str] = ()  # the settings that the owner chose, which a refit keeps
    unfitted: Sequence[int] = ()  # the photos that have been added or relabelled since the fit
    edited: dict[str, int] = field(default_factory=dict)  # how many photos each class has gained or lost since then

    @property
    def accuracy(self) -> float | None:
        """The cross-validated accuracy, in percent."""
        return 100 * self.right / self.held_out if self.held_out else None


class Classifier:
    """Every answer comes from `scorer.rank` and then `aggregator.predict`, for queries and held-out photos alike."""

    def __init__(self, recipe: Recipe, gallery: Gallery, fitted: Fitted) -> None:
        self.recipe, self.gallery, self.fitted = recipe, gallery, fitted
        self.scorer = recipe.scorer(gallery, fitted.scorer)
        self.aggregator = recipe.aggregator(gallery, fitted.votes)
        self.judge = Judge(gallery, fitted.limits, fitted.checks, fitted.unfitted)

    @cached_property
    def duplicates(self) -> DuplicateGroups:
        return DuplicateGroups.find(self.gallery)

    @cached_property
    def linear(self) -> LinearBaseline:
        if self.fitted.linear is not None:
            return LinearBaseline(list(self.gallery.classes), self.fitted.linear.to(self.gallery.device))
        return LinearBaseline.fit(self.gallery, self.duplicates)

    def with_linear(self) -> "Classifier":
        """Return a classifier whose `fitted` has the linear baseline, so that no query has to wait for it."""
        whole = copy(self)
        whole.fitted = replace(self.fitted, linear=None if whole.linear.is_networks_own else whole.linear.matrix.cpu())
        return whole

    def vote(self, ranking: Ranking, settings: Settings, judgement: Judgement | None) -> Prediction:
        chance_of_none = judgement.chance_of_none if judgement and self.fitted.allows_for_none else 0.0
        return self.aggregator.predict(ranking, settings, chance_of_none, judgement.taught_copy if judgement else None)

    def predict(
        self, request: Request, rankings: Sequence[Ranking], judgements: Sequence[Judgement] | None = None
    ) -> list[Prediction]:
        """Turn the scorer's rankings for a request into class probabilities. The linear baseline ignores them."""
        if request.method != "linear":
            return list(map(self.vote, rankings, repeat(request.settings), judgements or repeat(None)))
        if request.among is None:
            return self.linear.predict(request.features)
        names, allowed = list(self.gallery.classes), self.gallery.class_numbers[request.among].unique()
        return self.linear.predict(request.features, {names[each] for each in allowed})
