"""Read photos with annotated keypoints from PF-PASCAL and CUB."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

from corr_demo.datasets.cub import cub_sources
from corr_demo.datasets.splits import Split
from corr_demo.errors import CorrDemoError
from corr_demo.images.framing import Box

_CUB_POINTS = "parts/part_locs.txt"
CUB_PARTS = 15
PAPERS_PARTS = [1, 2, 11, 12, 13]  # beak, belly, right leg, right wing and tail
CUB_OTHER_SIDE = [0, 1, 2, 3, 4, 5, 10, 11, 12, 9, 6, 7, 8, 13, 14]  # left and right eye, leg and wing swapped


@dataclass(frozen=True, eq=False)
class AnnotatedPhoto:
    path: Path
    category: str
    points: NDArray[np.float64]  # (parts, 2) as (x, y) in pixels, NaN where hidden


def pascal_pairs(folder: Path, split: str) -> list[tuple[AnnotatedPhoto, AnnotatedPhoto]]:
    """Read the pairs in `train_pairs.csv` or `val_pairs.csv`. Pairs that share a photo share one object for it."""
    listing = folder / f"{split}_pairs.csv"
    if not listing.is_file():
        raise CorrDemoError(f"{folder} is not PF-PASCAL: it has no {listing.name}")
    categories = sorted(child.name for child in (folder / "Annotations").iterdir() if child.is_dir())
    photos: dict[Path, AnnotatedPhoto] = {}

    def annotated(source: str, category: str) -> AnnotatedPhoto:
        annotation = folder / "Annotations" / category / f"{Path(source).stem}.mat"
        if annotation not in photos:
            path = folder / "JPEGImages" / Path(source).name
            photos[annotation] = AnnotatedPhoto(path, category, loadmat(annotation)["kps"].astype(np.float64))
        return photos[annotation]

    with listing.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["source_image"], row["target_image"], int(row["class"])) for row in csv.DictReader(file)]
    return [(annotated(a, categories[number - 1]), annotated(b, categories[number - 1])) for a, b, number in rows]


@dataclass(frozen=True, eq=False)
class Bird(AnnotatedPhoto):
    box: Box


def visible(parts: NDArray[np.float64]) -> NDArray[np.float64]:
    return parts[~np.isnan(parts).any(1)]


def has_parts(folder: Path) -> bool:
    return (folder / _CUB_POINTS).is_file()


def cub_birds(folder: Path, splits: Sequence[Split] = ("train", "test")) -> dict[str, Bird]:
    """Return CUB's annotated photos, keyed by their paths under `images`."""
    if not has_parts(folder):
        raise CorrDemoError(f"{folder} is not CUB with its annotations: it has no {_CUB_POINTS}")
    points: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.full((CUB_PARTS, 2), np.nan))
    for image_id, part, x, y, is_visible in np.loadtxt(folder / _CUB_POINTS, dtype=str):
        if is_visible == "1":
            points[image_id][int(part) - 1] = float(x), float(y)
    boxes = {
        str(int(image_id)): (left, top, left + width, top + height)
        for image_id, left, top, width, height in np.loadtxt(folder / "bounding_boxes.txt", ndmin=2).tolist()
    }
    return {
        source: Bird(folder / "images" / source, source.split("/")[0], points[image_id], boxes[image_id])
        for split in splits
        for image_id, source in cub_sources(folder, split).items()
    }
