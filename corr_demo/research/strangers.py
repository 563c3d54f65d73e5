"""Measures how well a gallery tells photos of its own classes from strangers."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from corr_demo.classify.fit import fit
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.photos import readable_batches, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.figures import Figures, percent
from corr_demo.explainer import Explainer

_SURE, _FALSE_ALARMS = 0.8, 0.05


def without_classes(explainer: Explainer, names: Sequence[str], every: int | None) -> Explainer:
    """Refit a gallery in memory, without the named classes and without every so many of its sorted classes."""
    gallery, recipe = explainer.gallery, explainer.recipe
    left_out = {*map(gallery.class_named, names), *(sorted(gallery.classes)[every - 1 :: every] if every else ())}
    if not left_out:
        return explainer
    kept = [photo for photo, label in enumerate(gallery.index.labels) if label not in left_out]
    settings = recipe.settings_for([gallery.index.labels[photo] for photo in kept], None)
    return Explainer(fit(recipe, gallery.subset(torch.tensor(kept)), settings, ()))


def stranger_figures(source: str, explainer: Explainer, method: str, limit: int | None) -> Figures:
    """Classify a test set, in which a photo is a stranger if the gallery lacks its class."""
    photos = spread_sample(list_photos(source, "test", explainer.classes), limit)
    known = labels_among({photo.label for photo in photos}, explainer.classes)
    answers: dict[bool, list[tuple[float, bool, bool]]] = {True: [], False: []}
    for batch in readable_batches(photos, "Classifying", explainer.gallery.encoder.runtime.batch_size):
        results = explainer.explain_many([photo for _, photo in batch], method)
        for (labelled, _), result in zip(batch, results, strict=True):
            answer = result.familiarity, result.unfamiliar, result.confidence >= _SURE and not result.unfamiliar
            answers[labelled.label in known].append(answer)
    own, strangers = answers.values()
    if not (own and strangers):
        raise CorrDemoError(f"{source} needs photos both of classes that the gallery has and of classes that it lacks")
    (ours, our_flags, _), (theirs, their_flags, sure) = zip(*own, strict=True), zip(*strangers, strict=True)
    return {
        "own photos": len(own),
        "strangers": len(strangers),
        "AUROC of familiarity": round(100 * roc_auc_score([1] * len(ours) + [0] * len(theirs), ours + theirs), 2),
        "own photos flagged": percent(our_flags),
        "strangers flagged": percent(their_flags),
        "strangers caught at 5% false alarms": percent(np.less(theirs, np.quantile(ours, _FALSE_ALARMS))),
        "strangers named at 80% or more, unflagged": percent(sure),
    }
