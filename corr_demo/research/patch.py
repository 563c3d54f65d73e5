"""A universal adversarial patch (Brown et al., 2017): one disc that makes the linear layer name a chosen class.

Pictures are (channels, height, width) tensors from 0 to 1.
"""

import math
import random

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.functional import to_tensor
from tqdm import trange

from corr_demo.evaluation.corruptions import at_imagenet_scale
from corr_demo.gallery.disk import Gallery
from corr_demo.images.framing import Frame
from corr_demo.images.photos import Photo
from corr_demo.models.dino import TOKEN_SIDE
from corr_demo.models.encoders import CropEncoder, Encoder, Features, SubjectEncoder
from corr_demo.models.packing import unpacked
from corr_demo.models.subject import glance_shape, subject_frames
from corr_demo.recipes import PAPER

SHARE = 0.05  # of a photo's area
_SIDE = 64  # pixels that are trained
_PHOTOS_A_STEP = 4
_RATE = 0.1
_LURE = 1.0  # the weight of drawing the subject's frame to the patch, which would otherwise be cropped away


def _disc(side: int) -> Tensor:
    steps = (torch.arange(side) + 0.5) / side * 2 - 1
    return (steps[:, None].hypot(steps) <= 1).float()[None]


def paste(patch: Tensor, photo: Photo, chance: random.Random) -> Tensor:
    """RGB and the patch's mask. It lies anywhere inside the paper's centre crop, whatever the recipe."""
    picture = to_tensor(at_imagenet_scale(photo)).to(patch.device)
    height, width = picture.shape[1:]
    left, top, right, bottom = map(round, PAPER.fixed_frame((width, height)).box)
    side = max(min(round(math.sqrt(4 / math.pi * SHARE * width * height)), right - left, bottom - top), 1)
    x, y = chance.randint(left, max(right - side, left)), chance.randint(top, max(bottom - side, top))
    margins = (x, width - x - side, y, height - y - side)
    mask = F.pad(_disc(side).to(patch.device), margins)
    return torch.cat([picture.lerp(F.pad(_resized(patch, (side, side)), margins), mask), mask])


@torch.inference_mode(False)
@torch.enable_grad()
def train_patch(gallery: Gallery, target: str, steps: int) -> Tensor:
    """On the gallery's own photos, so that every test photo is unseen."""
    with unpacked():
        gallery = Gallery(gallery.folder, gallery.device)
        encoder, linear, chance = gallery.encoder, gallery.linear, random.Random(0)
    aim = torch.full((_PHOTOS_A_STEP,), linear.labels.index(target), device=gallery.device)
    patch = torch.rand(3, _SIDE, _SIDE, generator=torch.Generator().manual_seed(0)).to(gallery.device).requires_grad_()
    optimiser = torch.optim.Adam([patch])
    for step in trange(steps, desc="Training the patch", unit="step"):
        drawn = chance.choices(range(len(gallery)), k=_PHOTOS_A_STEP)
        features, noticed = _look(encoder, [paste(patch, gallery.photos.photo(each), chance) for each in drawn])
        optimiser.zero_grad()
        (F.cross_entropy(linear.logits(features), aim) - _LURE * noticed.log().mean()).backward()
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimiser.step()
        patch.detach().clamp_(0, 1)
    return patch.detach().cpu()


def _look(encoder: Encoder, pictures: list[Tensor]) -> tuple[Features, Tensor]:
    """`encode` with torch's resizing, which has gradients; and the share of each glance that the patch gets."""
    sizes, side = [(each.shape[2], each.shape[1]) for each in pictures], encoder.recipe.crop
    if isinstance(encoder, CropEncoder):
        frames = list(map(encoder.recipe.fixed_frame, sizes))
        return encoder.features_of(_crops(pictures, frames, side, "bilinear")), torch.ones(1)
    assert isinstance(encoder, SubjectEncoder)
    shapes = [(columns * TOKEN_SIDE, rows * TOKEN_SIDE) for columns, rows in map(glance_shape, sizes)]
    small = [_resized(picture, shape, "bicubic") for picture, shape in zip(pictures, shapes, strict=True)]
    seen = encoder.dino.glance([_as_pixels(each) for each in small])
    covered = [F.avg_pool2d(each[3:].clamp(0, 1), TOKEN_SIDE).flatten() for each in small]
    noticed = torch.stack([paid[: len(some)] @ some for paid, some in zip(seen.attention, covered, strict=True)])
    close_ups = _crops(pictures, subject_frames(seen, sizes), side, "bicubic")
    return encoder.features_of(close_ups, seen.summary)[0], noticed


def _crops(pictures: list[Tensor], frames: list[Frame], side: int, mode: str) -> Tensor:
    boxes = (map(round, frame.box) for frame in frames)
    crops = (each[:, top:bottom, left:right] for each, (left, top, right, bottom) in zip(pictures, boxes, strict=True))
    return torch.stack([_as_pixels(_resized(crop, (side, side), mode)) for crop in crops])


def _resized(picture: Tensor, size: tuple[int, int], mode: str = "bilinear") -> Tensor:
    return F.interpolate(picture[None], size[::-1], mode=mode, antialias=True)[0]


def _as_pixels(picture: Tensor) -> Tensor:
    return 255 * picture[:3].permute(1, 2, 0)
