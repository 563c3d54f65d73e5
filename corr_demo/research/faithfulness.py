"""Tests whether the boxes are the evidence, by blanking them and measuring how far the winner's confidence falls."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.recipe import Recipe
from corr_demo.datasets.keypoints import cub_birds
from corr_demo.datasets.photos import readable_photos, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Box, Frame
from corr_demo.images.photos import Photo
from corr_demo.results import Explanation

_BLANK = (124, 116, 104)  # ImageNet's mean colour


def blanking_drops(cub: Path, explainer: Explainer, method: str, limit: int) -> dict[str, float]:
    """Return the winner's mean confidence in percent, before and after blanking its boxes or random cells."""
    if method not in ("emd", "chm"):
        raise CorrDemoError(f"{METHOD_NAMES[method]} draws no boxes to blank; use emd or chm")
    birds, generator = cub_birds(cub), random.Random(0)
    rows = []
    for labelled, photo in readable_photos(spread_sample(list_photos(cub, "test"), limit), "Blanking"):
        result = explainer.explain(photo, method)
        boxes = [pair.query_box for pair in result.neighbors[0].pairs]
        cells = _cells_on(birds[labelled.source].box, result, explainer.recipe)
        controls = _disjoint(generator.sample(cells, len(cells)))[: len(boxes)]
        after = (explainer.explain(blanked(photo, each), method) for each in (boxes, controls))
        rows.append([result.confidence, *(confidence_in(result.label, each) for each in after)])
    means = (100 * np.mean(rows, axis=0)).round(1).tolist()
    return dict(zip(("untouched", "boxes blanked", "random cells blanked"), means, strict=True))


def blanked(photo: Photo, boxes: Sequence[Box]) -> Photo:
    image = photo.image.copy()
    for box in boxes:
        left, top, right, bottom = map(round, photo.scaled(box))
        ImageDraw.Draw(image).rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), _BLANK)
    return Photo(image, photo.size)


def confidence_in(label: str, result: Explanation) -> float:
    voted = {result.label: result.confidence} | {vote.label: vote.confidence for vote in result.runners_up}
    return voted.get(label, 0.0)


def _cells_on(subject: Box, result: Explanation, recipe: Recipe) -> list[Box]:
    """Return the query's cells whose centres lie within the subject's box."""
    frame, (start, end) = Frame(result.size, result.frame), np.reshape(subject, (2, 2))
    cells = [frame.cell_box(cell, recipe.grid, recipe.span) for cell in range((recipe.grid - recipe.span + 1) ** 2)]
    centres = np.reshape(cells, (-1, 2, 2)).mean(1)
    return [cell for cell, centre in zip(cells, centres, strict=True) if all(start <= centre) and all(centre <= end)]


def _disjoint(boxes: Sequence[Box]) -> list[Box]:
    kept: list[Box] = []
    for box in boxes:
        if not any(min(np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])) > 1e-6 for other in kept):
            kept.append(box)
    return kept
