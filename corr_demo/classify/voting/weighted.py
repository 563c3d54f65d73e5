"""The default recipes' vote, in which a better match counts for more and the probabilities are calibrated."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from corr_demo.classify.ranking import OutOfFold
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Aggregator, VoteParameters
from corr_demo.classify.voting.calibration import HeldOutScores, VoteWeights, fit_vote, weighted_vote
from corr_demo.gallery.gallery import Gallery

KS = (5, 10, 20)
_SHARES_FITTED = (0.0, 0.25, 0.5, 0.75, 1.0)  # from boxes alone to kNN
_FEW_PHOTOS, _MANY_PHOTOS = 30, 150
_TOLERANCE, _ONE_MISTAKE = 0.01, 4  # log losses; a choice must not hang on a single photo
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
        choices = _choices(len(held_out), most)
        if "evidence" not in fixed:  # the others are chosen with a little of it
            settings = settings.replace(evidence=choices["evidence"][:2][-1])
        tolerance = max(_TOLERANCE, _ONE_MISTAKE / max(len(held_out), 1))
        for name in (name for name in choices if name not in fixed):
            losses = {each: fitted(each)[1] for each in (settings.replace(**{name: value}) for value in choices[name])}
            settings = next(each for each, loss in losses.items() if loss <= min(losses.values()) + tolerance)
        weights = (fitted(settings.replace(whole_photo=each))[0] for each in _SHARES_FITTED)
        return settings, _stored(weights)

    def refit(self, ranked: Sequence[OutOfFold], settings: Settings) -> VoteParameters:
        weights = []
        for share, former in zip(_SHARES_FITTED, map(VoteWeights._make, self._weights.T.tolist()), strict=True):
            scores = _sorted_scores(ranked, self._classes, settings.replace(whole_photo=share))
            weights.append(fit_vote(scores, settings.k, self.class_sizes, former)[0])
        return _stored(weights)

    def probabilities(self, classes: Tensor, scores: Tensor, whole_photo: float) -> Tensor:
        weights = torch.tensor([np.interp(whole_photo, _SHARES_FITTED, each) for each in self._weights])
        [voted], unvoted = weighted_vote(scores.double()[None], classes[None], self.class_sizes, weights)
        return unvoted.repeat(len(self.class_sizes)).scatter(0, classes, voted)


def _stored(weights: Iterable[VoteWeights]) -> VoteParameters:
    return [dict(zip(_STORED_NAMES, each, strict=True)) for each in weights]


def _choices(photos: int, candidates: int) -> dict[str, Sequence[float]]:
    """List the values that so many held-out photos can choose between. Those preferred come first."""
    ks = [min(each, candidates) for each in KS]
    # The smaller the whole photo's share, the more of a score is drawn. But with few photos, boxes are less reliable.
    if photos < _FEW_PHOTOS:
        return {"whole_photo": (0.5, 0.75) if photos else (0.75,), "k": ks, "evidence": (0.0,)}
    shares = (0.5, 0.25, 0.75, 0.0) if photos < _MANY_PHOTOS else (0.25, 0.5, 0.75, 0.0)
    # Where the loss cannot tell the evidence's weights apart, some evidence is right more often than none.
    return {"whole_photo": shares, "k": ks, "evidence": (0.06, 0.03, 0.0, 0.12, 0.24)}


def _sorted_scores(held_out: Sequence[OutOfFold], classes: Tensor, settings: Settings) -> HeldOutScores | None:
    if not held_out:
        return None
    scores = torch.stack([each.discounted(settings.evidence).ranking.scores(settings.whole_photo) for each in held_out])
    scores, order = scores.sort(descending=True, stable=True)
    candidates = torch.tensor([each.ranking.candidates for each in held_out]).gather(1, order)
    truth, chances = classes[[each.photo for each in held_out]], [each.chance_of_none for each in held_out]
    return HeldOutScores(scores, classes[candidates], truth, torch.tensor(chances))
