"""Fitting a recipe to a gallery's labels."""

from collections.abc import Collection, Sequence

import torch

from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.cross_validation import CrossValidator
from corr_demo.classify.familiarity import least_familiar_cosine
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.ranking import OutOfFold
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Prediction, VoteParameters
from corr_demo.common.threads import one_blas_thread
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.vectors import Vectors


@torch.inference_mode(False)  # in case the caller is in it, since calibration needs gradients
@torch.no_grad()
def fit(
    recipe: Recipe, gallery: Gallery, settings: Settings, fixed: Collection[str], *, quiet: bool = False
) -> Classifier:
    """Fit the scorer on all the photos, and the vote and the accuracy on photos that are held out.

    The settings that are named in `fixed` stay as they are.
    """
    duplicates, labels = DuplicateGroups.find(gallery), gallery.index.labels
    validator = CrossValidator(recipe, gallery, duplicates)
    held_out = list(validator.rankings(settings.replace(evidence=0), quiet=quiet))
    settings, votes, predictions = calibrate(recipe, gallery, held_out, settings, fixed)
    right = sum(each.votes[0].label == labels[asked.photo] for asked, each in zip(held_out, predictions, strict=True))

    by_content = Vectors(lambda photos: gallery.embeddings[validator.order[photos]], len(gallery), hold=False)
    least = least_familiar_cosine(by_content, validator.duplicates)
    scorer = validator.fit_scorer(validator.order.argsort())
    classifier = Classifier(recipe, gallery, Fitted(settings, least, votes, len(held_out), right, scorer))
    classifier.duplicates = duplicates
    return classifier


def calibrate(
    recipe: Recipe, gallery: Gallery, held_out: Sequence[OutOfFold], settings: Settings, fixed: Collection[str]
) -> tuple[Settings, VoteParameters, list[Prediction]]:
    """Fit the vote to photos that were ranked with an `evidence` of 0, and return what it predicts for them."""
    with one_blas_thread():
        settings, votes = recipe.aggregator.fit(held_out, gallery.class_numbers, settings, fixed)
    predict = recipe.aggregator(gallery, votes).predict
    return settings, votes, [predict(each.discounted(settings.evidence).ranking, settings) for each in held_out]
