"""Tunes the confidence threshold at or above which the AI decides alone."""

from collections.abc import Iterator, Sequence

import torch

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.cross_validation import CrossValidator
from corr_demo.classify.groups import folds
from corr_demo.classify.linear import LinearBaseline
from corr_demo.classify.voting.aggregator import Prediction
from corr_demo.evaluation.figures import THRESHOLDS

HeldOutAnswer = tuple[float, bool]
"""The confidence of an answer about a held-out photo, and whether that answer was right."""


def tuned_threshold(answers: Sequence[HeldOutAnswer]) -> float:
    """Return the threshold that best separates right from wrong answers (appendix M), or the middle one of a tie."""
    hits = {each: sum((confidence >= each) == right for confidence, right in answers) for each in THRESHOLDS[1:-1]}
    best = [each for each, count in hits.items() if count == max(hits.values())]
    return best[len(best) // 2]


def cross_validated_answers(classifier: Classifier, method: str) -> list[HeldOutAnswer]:
    """Classify gallery photos, each held out in turn."""
    predictions = _by_linear(classifier) if method == "linear" else _by_vote(classifier, method)
    winners = ((each.votes[0], classifier.gallery.index.labels[photo]) for photo, each in predictions)
    return [(winner.confidence, winner.label == truth) for winner, truth in winners]


def _by_vote(classifier: Classifier, method: str) -> Iterator[tuple[int, Prediction]]:
    settings = classifier.fitted.settings.replace(whole_photo=1 if method == "knn" else None)
    validator = CrossValidator(classifier.recipe, classifier.gallery, classifier.duplicates)
    for each in validator.rankings(settings):
        yield each.photo, classifier.aggregator.predict(each.ranking, settings)


def _by_linear(classifier: Classifier) -> Iterator[tuple[int, Prediction]]:
    gallery, duplicates = classifier.gallery, classifier.duplicates
    for kept, held in folds(duplicates, torch.Generator().manual_seed(0), every_photo=False):
        linear = LinearBaseline.fit(gallery.subset(kept), duplicates.reordered(kept))
        for photos in held.split(64):
            features = gallery.photos.as_queries(photos, describe=False)
            yield from zip(photos.tolist(), linear.predict(features), strict=True)
