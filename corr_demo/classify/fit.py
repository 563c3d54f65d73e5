"""Fitting a recipe to a gallery's labels."""

import torch

from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.cross_validation import CrossValidator
from corr_demo.classify.familiarity import least_familiar_cosine
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import Settings
from corr_demo.common.threads import one_blas_thread
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.vectors import Vectors


@torch.inference_mode(False)  # in case the caller is in it, since calibration needs gradients
@torch.no_grad()
def fit(recipe: Recipe, gallery: Gallery, settings: Settings, k: int | None, *, quiet: bool = False) -> Classifier:
    """Fit the scorer on all the photos, and the vote and the accuracy on photos that are held out."""
    duplicates, labels = DuplicateGroups.find(gallery), gallery.index.labels
    validator = CrossValidator(recipe, gallery, duplicates)
    held_out = list(validator.rankings(settings, quiet=quiet))
    with one_blas_thread():
        settings, votes = recipe.aggregator.fit(held_out, gallery.class_numbers, settings, k)
    aggregator = recipe.aggregator(gallery, votes)
    right = sum(aggregator.predict(ranking, settings).votes[0].label == labels[photo] for photo, ranking in held_out)

    by_content = Vectors(lambda photos: gallery.embeddings[validator.order[photos]], len(gallery), hold=False)
    least = least_familiar_cosine(by_content, validator.duplicates)
    scorer = validator.fit_scorer(torch.arange(len(gallery)), gallery)
    classifier = Classifier(recipe, gallery, Fitted(settings, least, votes, len(held_out), right, scorer))
    classifier.duplicates = duplicates
    return classifier
