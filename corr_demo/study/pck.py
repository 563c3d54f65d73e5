"""PCK: how many annotated points a matcher moves to the right place."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from tqdm import tqdm

from corr_demo.backbones import Backbone
from corr_demo.bundled import MATCHER_WEIGHTS
from corr_demo.framing import Frame
from corr_demo.hardware import pick_device
from corr_demo.images import Photo, open_photo
from corr_demo.matching.head import square_grid
from corr_demo.matching.matchers import DinoMatcher
from corr_demo.matching.weights import load_matcher
from corr_demo.study.keypoints import AnnotatedPhoto, pascal_pairs

TOLERANCES = (0.1, 0.05)
Transfer = Callable[[Photo, Photo, NDArray[np.float64]], NDArray[np.float64]]


def validation_pck(pascal: Path, matcher_file: Path | None = None) -> dict[str, dict[float, float]]:
    """PCK on PF-PASCAL's validation pairs, of plain matching and of a matcher (by default the bundled one)."""
    pairs, device = pascal_pairs(pascal, "val"), pick_device()
    matcher = load_matcher(matcher_file or MATCHER_WEIGHTS, device)
    return {"plain matching": pck(plain_matching(device), pairs), matcher.name: pck(matcher.transfer, pairs)}


def pck(transfer: Transfer, pairs: Sequence[tuple[AnnotatedPhoto, AnnotatedPhoto]]) -> dict[float, float]:
    """The percentage of points that land within each tolerance of the target photo's size, averaged by pair."""
    shares = []
    for source, target in tqdm(pairs, "Matching", unit="pair"):
        visible = np.isfinite(source.points + target.points).all(axis=1)
        source_photo, target_photo = open_photo(source.path), open_photo(target.path)
        moved = transfer(source_photo, target_photo, source.points[visible].clip(0, source_photo.size))
        errors = np.linalg.norm((moved - target.points[visible]) / target_photo.size, axis=1)
        shares.append((errors[:, None] <= TOLERANCES).mean(axis=0))
    return dict(zip(TOLERANCES, (100 * np.mean(shares, axis=0)).tolist(), strict=True))


def plain_matching(device: torch.device) -> Transfer:
    """The baseline to beat: the nearest DINOv2-S token, refined by a soft-argmax over the eight around it."""
    backbone = Backbone.pretrained(DinoMatcher.BACKBONE, DinoMatcher.side, device)
    temperature = 0.05

    @torch.inference_mode()
    def transfer(source: Photo, target: Photo, points: NDArray[np.float64]) -> NDArray[np.float64]:
        pixels = np.stack([Frame.whole(photo.size).pixels(photo, DinoMatcher.side) for photo in (source, target)])
        source_map, target_map = F.normalize(backbone(torch.from_numpy(pixels)).cpu(), dim=1)
        at = torch.from_numpy(Frame.whole(source.size).to_unit(points)).float()
        tokens = F.grid_sample(source_map[None], at[None, None], padding_mode="border", align_corners=False)[0, :, 0]
        cosines = F.normalize(tokens.T, dim=1) @ target_map.flatten(1)
        side = target_map.shape[-1]
        cells = square_grid(torch.arange(side))
        far = (cells - cells[cosines.argmax(1), None]).abs().amax(-1) > 1
        expected = (cosines / temperature).masked_fill(far, -torch.inf).softmax(1) @ cells.float()
        return Frame.whole(target.size).to_photo(((expected + 0.5) / side * 2 - 1).numpy())

    return transfer
