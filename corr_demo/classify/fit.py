"""Fitting a recipe to a gallery's labels."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import median

import torch

from corr_demo.classify.assessment import accuracy_interval, by_class
from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.cross_validation import CrossValidator
from corr_demo.classify.familiarity.fit import fit_familiarity
from corr_demo.classify.familiarity.judge import Judgement, Measures, judged
from corr_demo.classify.familiarity.limits import lowest_usual, without_strays
from corr_demo.classify.familiarity.shift import usual_familiarity
from corr_demo.classify.groups import FEWEST_FOLDS, DuplicateGroups
from corr_demo.classify.ranking import OutOfFold
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Prediction, VoteParameters
from corr_demo.common.threads import one_blas_thread
from corr_demo.gallery.gallery import Gallery

_NEW_FALSE_ALARMS = 0.03
_FEWEST_PHOTOS, _SMALL_CLASS = 150, 25


@torch.inference_mode(False)  # in case the caller is in it, since calibration needs gradients
@torch.no_grad()
def fit(
    recipe: Recipe, gallery: Gallery, settings: Settings, fixed: Collection[str], *, quiet: bool = False
) -> Classifier:
    """Fit the scorer on all the photos, and the vote, familiarity and the accuracy on held-out photos.

    The settings that are named in `fixed` stay as they are.
    """
    duplicates, labels = DuplicateGroups.find(gallery), gallery.index.labels
    validator = CrossValidator(recipe, gallery, duplicates)
    held_out: Sequence[OutOfFold] = list(
        validator.rankings(settings.replace(evidence=0), fewest_folds=_folds_for(gallery), quiet=quiet)
    )
    photos, places = torch.tensor([each.photo for each in held_out], dtype=torch.long), validator.order.argsort()
    nearest = torch.tensor([float(each.ranking.cosines.max()) for each in held_out])
    limits, checks, judgements = fit_familiarity(validator.gallery, validator.duplicates, places[photos], nearest)
    held_out, familiarities = _doubted(held_out, judgements), [each.familiarity for each in judgements]

    settings, votes, predictions = calibrate(recipe, gallery, held_out, settings, fixed)
    truths = [labels[each.photo] for each in held_out]
    right = torch.tensor([each.votes[0].label == truth for each, truth in zip(predictions, truths, strict=True)])
    fitted = Fitted(
        settings,
        limits,
        votes,
        held_out=len(right),
        right=int(right.sum()),
        scorer=validator.fit_scorer(places),
        checks=checks,
        interval=accuracy_interval(right, duplicates.groups[photos]) if held_out else None,
        classes=by_class(truths, right),
        allows_for_none=recipe.aggregator.calibrated,
        usual_familiarity=usual_familiarity(gallery.classes, zip(truths, familiarities, strict=False)),
        fixed=tuple(fixed),
    )
    classifier = Classifier(recipe, gallery, fitted)
    classifier.duplicates = duplicates
    return classifier


def _folds_for(gallery: Gallery) -> int:
    """Small classes suffer most from losing a fold, so they get smaller folds if there are photos enough to tell."""
    has_small_classes = _FEWEST_PHOTOS <= len(gallery) < _SMALL_CLASS * len(gallery.classes)
    return 2 * FEWEST_FOLDS if has_small_classes else FEWEST_FOLDS


@torch.inference_mode(False)
def recalibrated(classifier: Classifier, ranked: Sequence[OutOfFold], measures: Measures) -> Fitted:
    """Widen the limits to take in new photos, and move the vote's weights as far as those photos warrant."""
    fitted = classifier.fitted
    limits = {
        name: min(limit, lowest_usual(without_strays(measures[name]), _NEW_FALSE_ALARMS))
        for name, limit in fitted.limits.items()
    }
    judgements = judged(measures, limits)
    with one_blas_thread():
        votes = classifier.aggregator.refit(_doubted(ranked, judgements), fitted.settings)
    usual = dict.fromkeys(fitted.usual_familiarity, median(each.familiarity for each in judgements))
    return replace(fitted, limits=limits, votes=votes, usual_familiarity=usual)


def _doubted(ranked: Sequence[OutOfFold], judgements: Sequence[Judgement]) -> Sequence[OutOfFold]:
    """Give each photo its chance of being of no class, if the photos were judged."""
    pairs = zip(ranked, judgements, strict=bool(judgements))
    return [each._replace(chance_of_none=judgement.chance_of_none) for each, judgement in pairs] or ranked


def calibrate(
    recipe: Recipe, gallery: Gallery, held_out: Sequence[OutOfFold], settings: Settings, fixed: Collection[str]
) -> tuple[Settings, VoteParameters, list[Prediction]]:
    """Fit the vote to photos that were ranked with an `evidence` of 0, and return what it predicts for them."""
    with one_blas_thread():
        settings, votes = recipe.aggregator.fit(held_out, gallery.class_numbers, settings, fixed)
    predict = recipe.aggregator(gallery, votes).predict
    return settings, votes, [predict(each.discounted(settings.evidence).ranking, settings) for each in held_out]
