"""The default recipes' vote, in which a better match counts for more and the probabilities are calibrated."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from corr_demo.classify.ranking import OutOfFold
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Aggregator, VoteParameters
from corr_demo.classify.voting.calibration import HeldOutScores, VoteWeights, fit_vote, weighted_vote
from corr_demo.gallery.gallery import Gallery

# The first value whose loss is near the least is chosen, so those that are easier to explain come first.
KS = (5, 10, 20)
_EVIDENCE = (0.0, 0.03, 0.06, 0.12, 0.24)
_SHARES = (0.25, 0.5, 0.75)  # for the whole photo
_CAUTIOUS_SHARES = (0.5, 0.75)  # with few photos, the boxes are the weaker evidence
_ENOUGH_PHOTOS = 30
_SHARES_FITTED = (0.0, 0.25, 0.5, 0.75, 1.0)  # from boxes alone to kNN
_TOLERANCE = 0.01  # of log loss
_STORED_NAMES = (*VoteWeights._fields[:-1], "slip_logit")  # as galleries spell them


class WeightedVote(Aggregator):
    """It has a set of weights for each of several shares of the whole photo, and interpolates between them."""

    calibrated = True

    def __init__(self, gallery: Gallery, parameters: VoteParameters) -> None:
        super().__init__(gallery, parameters)
        self._weights = np.reshape(
            [each[name] for name in _STORED_NAMES for each in parameters], (-1, len(_SHARES_FITTED))
        )

    @classmethod
    def fit(
        cls, held_out: Sequence[OutOfFold], classes: Tensor, settings: Settings, fixed: Collection[str]
    ) -> tuple[Settings, VoteParameters]:
        """Choose the whole photo's share, k and the evidence's weight, one after another. Then fit the weights."""
        sizes = classes.bincount()

        @cache
        def fitted(tried: Settings) -> tuple[VoteWeights, float]:
            return fit_vote(_sorted_scores(held_out, classes, tried), tried.k, sizes)

        most = len(held_out[0].ranking.candidates) if held_out else settings.n
        are_many = len(held_out) >= _ENOUGH_PHOTOS
        choices: dict[str, Sequence[float]] = {
            "whole_photo": _SHARES if are_many else _CAUTIOUS_SHARES if held_out else _CAUTIOUS_SHARES[-1:],
            "k": [min(each, most) for each in KS],
            "evidence": _EVIDENCE if are_many else _EVIDENCE[:1],
        }
        if are_many and "evidence" not in fixed:
            settings = settings.replace(evidence=_EVIDENCE[1])
        for name in (name for name in choices if name not in fixed):
            losses = {each: fitted(each)[1] for each in (settings.replace(**{name: value}) for value in choices[name])}
            settings = next(each for each, loss in losses.items() if loss <= min(losses.values()) + _TOLERANCE)
        weights = (fitted(settings.replace(whole_photo=each))[0] for each in _SHARES_FITTED)
        return settings, [dict(zip(_STORED_NAMES, each, strict=True)) for each in weights]

    def probabilities(self, classes: Tensor, scores: Tensor, whole_photo: float) -> Tensor:
        weights = torch.tensor([np.interp(whole_photo, _SHARES_FITTED, each) for each in self._weights])
        [voted], unvoted = weighted_vote(scores.double()[None], classes[None], self.class_sizes, weights)
        return unvoted.repeat(len(self.class_sizes)).scatter(0, classes, voted)


def _sorted_scores(held_out: Sequence[OutOfFold], classes: Tensor, settings: Settings) -> HeldOutScores | None:
    if not held_out:
        return None
    scores = torch.stack([each.discounted(settings.evidence).ranking.scores(settings.whole_photo) for each in held_out])
    scores, order = scores.sort(descending=True, stable=True)
    candidates = torch.tensor([each.ranking.candidates for each in held_out]).gather(1, order)
    return HeldOutScores(scores, classes[candidates], classes[[each.photo for each in held_out]])
