"""The whole of fitting, for either kind of recipe."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from corr_demo.classify.cross_validation import Examiner, Trial
from corr_demo.classify.familiarity import least_familiar_cosine
from corr_demo.classify.groups import Kinship
from corr_demo.classify.scoring.scorer import Ranker
from corr_demo.classify.voting.aggregator import VOTE_SHARES, Ballot, VoteWeights
from corr_demo.classify.voting.calibration import Trials, fit_vote
from corr_demo.gallery.format import Fitted
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.encoders import Encoder
from corr_demo.recipes import Settings

Option = TypeVar("Option")

KS = (5, 10, 20)
_WHOLE_PHOTO_SHARES = (0.5, 0.75)  # with few photos a class, the boxes are the weaker evidence
_TOLERANCE = 0.01  # of log loss


@torch.inference_mode(False)  # in case the caller is in it, since calibration needs gradients
@torch.no_grad()
def fit(
    store: PhotoStore,
    embeddings: Vectors,
    labels: Sequence[str],
    kinship: Kinship,
    settings: Settings,
    k: int | None,
    encoder: Encoder,
) -> tuple[Fitted, Ranker]:
    """The ranker on all the photos; the vote and the accuracy on photos held out of rankers of their own."""
    examiner = Examiner(store, kinship, encoder)
    trials = list(examiner.trials(settings))
    votes: tuple[VoteWeights, ...] = ()
    if store.recipe.fitted:
        settings, votes = _calibrate(trials, kinship.classes, settings, k)
    ballot = Ballot(labels, votes)
    right = sum(trial.votes(ballot, settings)[0].label == labels[trial.photo] for trial in trials)
    by_content = Vectors(lambda photos: embeddings[examiner.order[photos]], len(store), hold=False)
    least = least_familiar_cosine(by_content, kinship.reordered(examiner.order))
    return Fitted(settings, least, votes, len(trials), right), examiner.ranker_for(torch.arange(len(store)), store)


def _calibrate(
    trials: Sequence[Trial], classes: Tensor, settings: Settings, k: int | None
) -> tuple[Settings, tuple[VoteWeights, ...]]:
    sizes, stacked = classes.bincount(), {share: _stacked(trials, classes, share) for share in VOTE_SHARES}

    def loss(voters: int, share: float) -> float:
        return fit_vote(stacked[share], voters, sizes)[1]

    most = len(trials[0].candidates) if trials else settings.n
    k = k or _first_good_enough([min(each, most) for each in KS], lambda each: loss(each, settings.whole_photo))
    share = _first_good_enough(_WHOLE_PHOTO_SHARES, partial(loss, k)) if trials else _WHOLE_PHOTO_SHARES[-1]
    return settings.replace(k=k, whole_photo=share), tuple(fit_vote(stacked[each], k, sizes)[0] for each in VOTE_SHARES)


def _first_good_enough(options: Sequence[Option], loss: Callable[[Option], float]) -> Option:
    """Earlier options are easier to explain, so a later one has to be clearly better."""
    losses = {option: loss(option) for option in options}
    return next(option for option in options if losses[option] <= min(losses.values()) + _TOLERANCE)


def _stacked(trials: Sequence[Trial], classes: Tensor, whole_photo: float) -> Trials | None:
    if not trials:
        return None
    scores, candidates = zip(*(trial.best_first(whole_photo) for trial in trials), strict=True)
    return Trials(torch.stack(scores), classes[torch.stack(candidates)], classes[[trial.photo for trial in trials]])
