"""The default recipes' vote, in which a better match counts for more and the probabilities are calibrated."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from corr_demo.classify.ranking import OutOfFold
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Aggregator, VoteParameters
from corr_demo.classify.voting.calibration import HeldOutScores, VoteWeights, fit_vote, weighted_vote
from corr_demo.gallery.gallery import Gallery

KS = (5, 10, 20)
_SHARES_TO_CHOOSE = (0.5, 0.75)  # for the whole photo; with few photos a class, the boxes are the weaker evidence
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
        cls, held_out: Sequence[OutOfFold], classes: Tensor, settings: Settings, k: int | None
    ) -> tuple[Settings, VoteParameters]:
        """Choose k and the whole photo's share, and then fit the weights."""
        sizes, scores = (
            classes.bincount(),
            {share: _sorted_scores(held_out, classes, share) for share in _SHARES_FITTED},
        )
        fitted = cache(lambda voters, share: fit_vote(scores[share], voters, sizes))

        def loss(voters: int, share: float) -> float:
            return fitted(voters, share)[1]

        most = len(held_out[0].ranking.candidates) if held_out else settings.n
        k = k or _first_good_enough([min(each, most) for each in KS], lambda each: loss(each, settings.whole_photo))
        share = _first_good_enough(_SHARES_TO_CHOOSE, partial(loss, k)) if held_out else _SHARES_TO_CHOOSE[-1]
        weights = [dict(zip(_STORED_NAMES, fitted(k, each)[0], strict=True)) for each in _SHARES_FITTED]
        return settings.replace(k=k, whole_photo=share), weights

    def probabilities(self, classes: Tensor, scores: Tensor, whole_photo: float) -> Tensor:
        weights = torch.tensor([np.interp(whole_photo, _SHARES_FITTED, each) for each in self._weights])
        [voted], unvoted = weighted_vote(scores.double()[None], classes[None], self.class_sizes, weights)
        return unvoted.repeat(len(self.class_sizes)).scatter(0, classes, voted)


def _first_good_enough[Option](options: Sequence[Option], loss: Callable[[Option], float]) -> Option:
    """Choose the first option whose loss is near the least, since earlier ones are easier to explain."""
    losses = {option: loss(option) for option in options}
    return next(option for option in options if losses[option] <= min(losses.values()) + _TOLERANCE)


def _sorted_scores(held_out: Sequence[OutOfFold], classes: Tensor, whole_photo: float) -> HeldOutScores | None:
    if not held_out:
        return None
    scores = torch.stack([each.ranking.scores(whole_photo) for each in held_out])
    scores, order = scores.sort(descending=True, stable=True)
    candidates = torch.tensor([each.ranking.candidates for each in held_out]).gather(1, order)
    return HeldOutScores(scores, classes[candidates], classes[[each.photo for each in held_out]])
