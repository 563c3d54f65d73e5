"""The confidence from which the AI decides alone."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch

from corr_demo.classify.cross_validation import Examiner
from corr_demo.classify.groups import folds
from corr_demo.classify.linear import Linear, fit_linear
from corr_demo.evaluation.figures import THRESHOLDS
from corr_demo.gallery.disk import Gallery
from corr_demo.gallery.vectors import Vectors

Guess = tuple[float, bool]
"""A confidence, and whether the answer was right."""


def tuned_threshold(guesses: Sequence[Guess]) -> float:
    """Appendix M: the one that best tells right answers from wrong ones. Of equals it is the middle one."""
    told = {each: sum((confidence >= each) == right for confidence, right in guesses) for each in THRESHOLDS[1:-1]}
    best = [each for each, count in told.items() if count == max(told.values())]
    return best[len(best) // 2]


def cross_validated_guesses(gallery: Gallery, method: str) -> list[Guess]:
    """Of gallery photos, each held out in turn. As when the vote is fitted, EMD stands for CHM."""
    if method == "linear":
        return list(_linear_guesses(gallery))
    settings, labels = gallery.fitted.settings, gallery.index.labels
    settings = settings.replace(whole_photo=1) if method == "knn" else settings
    trials = Examiner(gallery.photos, gallery.kinship(), gallery.encoder).trials(settings)
    winners = ((trial.votes(gallery.ballot, settings)[0], labels[trial.photo]) for trial in trials)
    return [(winner.confidence, winner.label == truth) for winner, truth in winners]


def _linear_guesses(gallery: Gallery) -> Iterator[Guess]:
    for kept, held in folds(gallery.kinship(), torch.Generator().manual_seed(0), every_photo=False):
        present, classes = gallery.ballot.classes[kept].unique(return_inverse=True)
        names = [list(gallery.classes)[each] for each in present]
        fit = partial(fit_linear, Vectors(gallery.photos.subset(kept).embeddings, len(kept)), classes)
        linear = Linear.for_classes(names, gallery.encoder, fit)
        for photos in held.split(64):
            for photo, (winner, *_) in zip(photos, linear.answers(gallery.photos.as_queries(photos)), strict=True):
                yield winner.confidence, winner.label == gallery.index.labels[photo]
