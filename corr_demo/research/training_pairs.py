"""Draws batches of augmented photo pairs with corresponding points, for training a matcher."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from corr_demo.datasets.keypoints import CUB_OTHER_SIDE, CUB_PARTS, AnnotatedPhoto
from corr_demo.images.framing import Frame
from corr_demo.images.photos import open_photo

_CANVAS_SIDE = 256
_POINTS = 18  # the most that any category has


class Batch(NamedTuple):
    pixels: Tensor  # (2, B, side, side, 3): the sources, then the targets
    points: Tensor  # (2, B, P, 2) in unit coordinates
    visible: Tensor  # (B, P): whether both photos show the point


class TrainingPairs:
    """A source of random training batches. It uses torch's global generator, so seed that for repeatable batches."""

    def __init__(
        self, objects: Sequence[AnnotatedPhoto], birds: Sequence[AnnotatedPhoto], device: torch.device
    ) -> None:
        photos = [*objects, *birds]
        canvases = np.empty((len(photos), _CANVAS_SIDE, _CANVAS_SIDE, 3), np.uint8)
        points = np.full((len(photos), _POINTS, 2), np.nan, np.float32)
        for index, annotated in enumerate(tqdm(photos, "Reading", unit="photo")):
            photo = open_photo(annotated.path)
            frame = Frame.whole(photo.size)
            canvases[index] = photo.crop(frame.box, (_CANVAS_SIDE, _CANVAS_SIDE))
            points[index, : len(annotated.points)] = frame.to_unit(annotated.points)
        self._canvases, self._points = torch.from_numpy(canvases).to(device), torch.from_numpy(points)
        self._category = torch.from_numpy(np.unique([photo.category for photo in photos], return_inverse=True)[1])
        self._objects, self._birds = torch.arange(len(objects)), torch.arange(len(objects), len(photos))

    def draw(self, objects: int, birds: int, warps: int, side: int) -> Batch:
        """Draw the given numbers of pairs: of one PF-PASCAL category, of any two birds, and of a photo with itself."""
        object_sources = _choose(self._objects, objects)
        same_category = self._category[object_sources, None] == self._category[self._objects]
        object_pairs = torch.stack([object_sources, same_category.float().multinomial(1).flatten()])
        bird_pairs = _choose(self._birds, 2, birds)
        # Warps have points all over the photo, so unannotated regions are trained too.
        warp_pairs = torch.cat([_choose(self._objects, warps // 2), _choose(self._birds, warps - warps // 2)]).expand(
            2, -1
        )
        warp_points = _uniform(-1, 1, warps, _POINTS, 2).expand(2, -1, -1, -1)

        chosen = torch.cat([object_pairs, bird_pairs, warp_pairs], dim=1)
        points = torch.cat([self._points[object_pairs], _either_side(self._points[bird_pairs]), warp_points], dim=1)
        linear, shift = _random_views(chosen.shape[1])
        points = (points - shift[..., None, :]) @ linear.inverse().mT
        visible = (points.abs() <= 1).all(-1).all(0)
        views = torch.cat([linear, shift[..., None]], dim=-1).flatten(0, 1).to(self._canvases.device)
        pixels = _recolour(_render(self._canvases[chosen.flatten()], views, side))
        return Batch(pixels.unflatten(0, (2, -1)), points.nan_to_num().to(pixels.device), visible.to(pixels.device))


def _choose(indices: Tensor, *shape: int) -> Tensor:
    return indices[torch.randint(len(indices), shape)]


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def _either_side(points: Tensor) -> Tensor:
    """Where the target bird hides an eye, leg or wing but shows the one on its other side, use that as the match."""
    targets = points[1, :, :CUB_PARTS]
    targets.copy_(torch.where(targets.isnan(), targets[:, CUB_OTHER_SIDE], targets))
    return points


def _random_views(pairs: int) -> tuple[Tensor, Tensor]:
    """Draw affine maps from views to photos. Each zooms, stretches, turns and shifts; a pair is mirrored together."""
    zoom = _uniform(math.log(0.65), math.log(1.15), 2, pairs, 1).exp() * _uniform(-0.15, 0.15, 2, pairs, 2).exp()
    shift = _uniform(-1, 1, 2, pairs, 2) * ((1 - zoom).abs() + 0.05)
    zoom[..., 0] *= _uniform(-1, 1, pairs).sign()
    angle = 0.15 * torch.randn(2, pairs)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=-1).view(2, pairs, 2, 2)
    return turn * zoom[..., None, :], shift


def _render(canvases: Tensor, views: Tensor, side: int) -> Tensor:
    grid = F.affine_grid(views, [len(views), 3, side, side], align_corners=False)
    images = F.grid_sample(canvases.permute(0, 3, 1, 2).float(), grid, padding_mode="border", align_corners=False)
    return images.permute(0, 2, 3, 1)


def _recolour(pixels: Tensor) -> Tensor:
    saturation, brightness = _uniform(0.6, 1.3, 2, len(pixels), 1, 1, 1).to(pixels.device)
    tint = _uniform(0.9, 1.1, len(pixels), 1, 1, 3).to(pixels.device)
    grey = pixels.mean(-1, keepdim=True)
    return ((grey + saturation * (pixels - grey)) * brightness * tint).clamp(0, 255)
