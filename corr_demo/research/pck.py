"""Measures PCK, the percentage of annotated keypoints that a matcher moves to the right place."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from tqdm import tqdm

from corr_demo.common.bundled import MATCHER_WEIGHTS
from corr_demo.datasets.keypoints import AnnotatedPhoto, Bird, cub_birds, has_parts, pascal_pairs
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Frame
from corr_demo.images.photos import Photo, open_photo
from corr_demo.models.crops import square_crops
from corr_demo.models.dino import Dino
from corr_demo.models.matching.head import square_grid
from corr_demo.models.matching.matchers import DinoMatcher
from corr_demo.models.matching.weights import load_matcher
from corr_demo.models.runtime import Runtime

TOLERANCES = (0.1, 0.05)
Transfer = Callable[[Photo, Photo, NDArray[np.float64]], NDArray[np.float64]]


def matcher_pck(folder: Path, matcher_file: Path | None, gallery: str | None) -> dict[str, dict[float, float]]:
    """Measure plain matching and a matcher (by default the bundled one) on PF-PASCAL's validation pairs or on CUB."""
    pairs = _cub_pairs(folder, gallery) if has_parts(folder) else pascal_pairs(folder, "val")
    runtime = Runtime.choose()
    matcher = load_matcher(matcher_file or MATCHER_WEIGHTS, runtime)
    return {"plain matching": pck(plain_matching(runtime), pairs), matcher.name: pck(matcher.transfer, pairs)}


def pck(transfer: Transfer, pairs: Sequence[tuple[AnnotatedPhoto, AnnotatedPhoto]]) -> dict[float, float]:
    """Return the percentage of points that land within each tolerance, averaged over the pairs.

    A tolerance is a share of the target photo's width and height, or for a bird of the longer side of its box.
    """
    shares = []
    for source, target in tqdm(pairs, "Matching", unit="pair"):
        visible = np.isfinite(source.points + target.points).all(axis=1)
        source_photo, target_photo = open_photo(source.path), open_photo(target.path)
        moved = transfer(source_photo, target_photo, source.points[visible].clip(0, source_photo.size))
        size = max(np.subtract(target.box[2:], target.box[:2])) if isinstance(target, Bird) else target_photo.size
        errors = np.linalg.norm((moved - target.points[visible]) / size, axis=1)
        shares.append((errors[:, None] <= TOLERANCES).mean(axis=0))
    return dict(zip(TOLERANCES, (100 * np.mean(shares, axis=0)).tolist(), strict=True))


def _cub_pairs(cub: Path, gallery: str | None) -> list[tuple[AnnotatedPhoto, AnnotatedPhoto]]:
    """Pair every tenth test photo with each of its five nearest gallery photos."""
    explainer, birds = Explainer.load(gallery), cub_birds(cub)
    if not birds.keys() >= set(explainer.gallery.index.sources):
        raise CorrDemoError(f"PCK on CUB needs --gallery to name a gallery that was built from {cub}")
    return [
        (bird, birds[source])
        for bird in tqdm([birds[photo.source] for photo in list_photos(cub, "test")[::10]], "Searching", unit="photo")
        for source in explainer.nearest(bird.path, 5)
        if np.isfinite(bird.points + birds[source].points).any()
    ]


def plain_matching(runtime: Runtime) -> Transfer:
    """Return the baseline, which finds the nearest DINOv2-S token and takes a soft-argmax over the 3×3 around it."""
    dino = Dino(runtime)
    temperature = 0.05

    @torch.inference_mode()
    def transfer(source: Photo, target: Photo, points: NDArray[np.float64]) -> NDArray[np.float64]:
        pixels = square_crops([source, target], [Frame.whole(source.size), Frame.whole(target.size)], DinoMatcher.side)
        source_map, target_map = F.normalize(dino(pixels).maps[-1].cpu(), dim=1)
        at = torch.from_numpy(Frame.whole(source.size).to_unit(points)).float()
        tokens = F.grid_sample(source_map[None], at[None, None], padding_mode="border", align_corners=False)[0, :, 0]
        cosines = F.normalize(tokens.T, dim=1) @ target_map.flatten(1)
        side = target_map.shape[-1]
        cells = square_grid(torch.arange(side))
        far = (cells - cells[cosines.argmax(1), None]).abs().amax(-1) > 1
        expected = (cosines / temperature).masked_fill(far, -torch.inf).softmax(1) @ cells.float()
        return Frame.whole(target.size).to_photo(((expected + 0.5) / side * 2 - 1).numpy())

    return transfer
