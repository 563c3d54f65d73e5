"""Tests whether a focus steers the answer, by pasting two birds side by side and pointing at each in turn."""

import random
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from corr_demo.datasets.keypoints import PAPERS_PARTS, Bird, cub_birds, visible
from corr_demo.datasets.photos import spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Points
from corr_demo.images.photos import open_photo

_HEIGHT = 256


class FocusAccuracy(NamedTuple):
    birds: float  # the percentage of birds that were named correctly
    pictures: float  # the percentage of pictures in which both birds were
    ms: float  # the median time for an answer, once the query is embedded


def focus_accuracy(cub: Path, explainer: Explainer, method: str, pastings: int) -> dict[str, FocusAccuracy]:
    """Measure the accuracy of each of several ways to point at a bird."""
    if not explainer.recipe.sees_anywhere:
        raise CorrDemoError(
            f"The {explainer.recipe.name} recipe sees only the middle of two photos; use another gallery"
        )
    birds, generator = cub_birds(cub, ["test"]), random.Random(0)
    sample = spread_sample(list_photos(cub, "test"), 2 * pastings)
    outcomes = defaultdict(list)
    for pair in tqdm(list(zip(sample[::2], sample[1::2], strict=False)), "Pasting", unit="pasting"):
        picture, placed = _side_by_side([birds[photo.source] for photo in pair])
        query = explainer.embed(picture)
        for photo, (parts, centre) in zip(pair, placed, strict=True):
            ways = {
                "no focus": None,
                "the middle of its box": centre,
                "one part at random": [generator.choice(visible(parts).tolist())],
                "the paper's five parts": visible(parts[PAPERS_PARTS]),
            }
            for way, focus in ways.items():
                start = time.perf_counter()
                label = explainer.explain(query, method, focus=focus).label
                outcomes[way].append((label == photo.label, time.perf_counter() - start))
    tables = {way: np.reshape(rows, (-1, 2, 2)).T for way, rows in outcomes.items()}
    return {
        way: FocusAccuracy(100 * named.mean(), 100 * named.all(0).mean(), 1000 * float(np.median(seconds)))
        for way, (named, seconds) in tables.items()
    }


def _side_by_side(birds: Sequence[Bird]) -> tuple[Image.Image, list[tuple[Points, Points]]]:
    """Paste the photos at one height. Return the picture, with each bird's parts and the middle of its box."""
    pieces, placed, left = [], [], 0
    for bird in birds:
        photo = open_photo(bird.path)
        shape = round(photo.size[0] * _HEIGHT / photo.size[1]), _HEIGHT
        pieces.append(photo.image.resize(shape))
        points = np.vstack([bird.points, np.reshape(bird.box, (2, 2)).mean(0)])
        moved = (points / photo.size).clip(0, 1) * shape + (left, 0)
        placed.append((moved[:-1], moved[-1:]))
        left += shape[0]
    return Image.fromarray(np.hstack([np.asarray(piece) for piece in pieces])), placed
