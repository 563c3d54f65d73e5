"""How right, and how honest, a gallery's answers are on labelled test photos."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.sources import list_photos
from corr_demo.gallery.sources.names import labels_among
from corr_demo.gallery.sources.photos import readable_batches, spread_sample
from corr_demo.methods import METHODS, methods_named
from corr_demo.recipes import Settings
from corr_demo.study.keypoints import cub_birds, has_parts
from corr_demo.study.parts import same_parts

_BINS = 15


class _Outcome(NamedTuple):
    right: bool
    right_by_boxes: bool
    confidence: float
    unfamiliar: bool
    same_parts: list[bool]


def evaluate(
    source: str | os.PathLike[str],
    gallery: str | os.PathLike[str] | Explainer | None = None,
    *,
    method: str | Sequence[str] = METHODS,
    limit: int | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Classify a source, or its test split if it has splits, by each method: a list, or "knn,emd".

    Returns {"methods": {"emd": {"top1": percent, "n": photos, ...}}, ...}. Unreadable photos are named and skipped.
    """
    methods = methods_named(method)
    photos = spread_sample(list_photos(source, "test"), limit)
    explainer = gallery if isinstance(gallery, Explainer) else Explainer.load(gallery)
    labels = labels_among(tested := {photo.label for photo in photos}, explainer.gallery.classes)
    if unknown := sorted(tested - labels.keys()):
        raise CorrDemoError(
            f"The gallery does not know {len(unknown)} of the classes in {source}, such as {unknown[0]!r}"
        )

    settings, folder = settings or explainer.settings, Path(source).expanduser()
    birds = cub_birds(folder) if has_parts(folder) else {}
    outcomes: dict[str, list[_Outcome]] = {each: [] for each in methods}
    for some in readable_batches(photos, "Evaluating", explainer.gallery.device):
        asked, decoded = zip(*some, strict=True)
        batch = explainer.encode(decoded, methods)
        for each in methods:
            for labelled, result, by_boxes in zip(
                asked, *explainer.explain_batch(batch, each, settings, [0]), strict=True
            ):
                right, right_by_boxes = (answer.label == labels[labelled.label] for answer in (result, by_boxes))
                pairs = same_parts(result, labelled.source, birds)
                outcomes[each].append(_Outcome(right, right_by_boxes, result.confidence, result.unfamiliar, pairs))
    n = len(outcomes[methods[0]])
    if not n:
        raise CorrDemoError(f"No readable photos in {source}")
    return {
        "methods": {each: _figures(outcomes[each], each) for each in methods},
        "skipped": len(photos) - n,
        "recipe": explainer.gallery.manifest.recipe.name,
        "matcher": explainer.gallery.manifest.matcher_name if "chm" in methods else None,
        "settings": asdict(settings),
    }


def calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The expected gap between confidence and accuracy, over equal bins of confidence."""
    bins = np.ceil(np.multiply(confidences, _BINS)).astype(int)
    return float(np.abs(np.bincount(bins, np.subtract(confidences, right))).sum() / len(right))


def _figures(outcomes: Sequence[_Outcome], method: str) -> dict[str, float]:
    right, right_by_boxes, confidences, unfamiliar, pairs = zip(*outcomes, strict=True)
    shares = {"top1": fmean(right), "ece": calibration_error(confidences, right), "unfamiliar": fmean(unfamiliar)}
    if method != "knn":
        shares["top1_boxes_alone"] = fmean(right_by_boxes)
    if any(pairs):
        shares["same_part"] = fmean(chain.from_iterable(pairs))
    return {name: round(100 * share, 2) for name, share in shares.items()} | {"n": len(outcomes)}
