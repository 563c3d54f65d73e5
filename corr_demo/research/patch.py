"""A universal adversarial patch (Brown et al., 2017): one disc that makes the linear layer name a chosen class.

Pictures are (channels, height, width) tensors from 0 to 1.
"""

import math
import random
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.functional import to_tensor
from tqdm import trange

from corr_demo.classify.classifier import Classifier
from corr_demo.evaluation.corruptions import at_imagenet_scale
from corr_demo.images.framing import Box, Frame
from corr_demo.images.photos import Photo
from corr_demo.models.dino import TOKEN_SIDE
from corr_demo.models.encoders import CropEncoder, Encoder, Features
from corr_demo.models.subject import glance_shape
from corr_demo.recipes import PAPER

SHARE = 0.05  # the share of a photo's area that the patch covers
_SIDE = 64  # the side of the trained patch, in pixels
_PHOTOS_A_STEP = 4
_RATE = 0.1
_ATTENTION_WEIGHT = 1.0  # rewards the patch for drawing attention; otherwise the subject's crop would cut it off


def _disc(side: int) -> Tensor:
    steps = (torch.arange(side) + 0.5) / side * 2 - 1
    return (steps[:, None].hypot(steps) <= 1).float()[None]


def paste(patch: Tensor, photo: Photo, generator: random.Random) -> Tensor:
    """Paste the patch at random within the paper's centre crop. Return four channels: RGB and its mask."""
    picture = to_tensor(at_imagenet_scale(photo)).to(patch.device)
    height, width = picture.shape[1:]
    left, top, right, bottom = map(
        round, Frame.centre_crop((width, height), CropEncoder.short_side, PAPER.encoder.crop).box
    )
    side = max(min(round(math.sqrt(4 / math.pi * SHARE * width * height)), right - left, bottom - top), 1)
    x, y = generator.randint(left, max(right - side, left)), generator.randint(top, max(bottom - side, top))
    margins = (x, width - x - side, y, height - y - side)
    mask = F.pad(_disc(side).to(patch.device), margins)
    return torch.cat([picture.lerp(F.pad(_resized(patch, (side, side)), margins), mask), mask])


@torch.inference_mode(False)
@torch.enable_grad()
def train_patch(classifier: Classifier, target: str, steps: int) -> Tensor:
    """Train a patch for the target class. It uses the gallery's own photos, so that every test photo is unseen."""
    gallery, generator = classifier.gallery, random.Random(0)
    encoder = replace(gallery.encoder, runtime=replace(gallery.encoder.runtime, compiles=False))
    linear = replace(classifier.linear, matrix=classifier.linear.matrix.clone())  # it may be an inference tensor
    targets = torch.full((_PHOTOS_A_STEP,), linear.labels.index(target), device=gallery.device)
    patch = torch.rand(3, _SIDE, _SIDE, generator=torch.Generator().manual_seed(0)).to(gallery.device).requires_grad_()
    optimiser = torch.optim.Adam([patch])
    for step in trange(steps, desc="Training the patch", unit="step"):
        drawn = generator.choices(range(len(gallery)), k=_PHOTOS_A_STEP)
        features, attention = encode_pictures(
            encoder, [paste(patch, gallery.photos.photo(each), generator) for each in drawn]
        )
        optimiser.zero_grad()
        (F.cross_entropy(linear.logits(features), targets) - _ATTENTION_WEIGHT * attention.log().mean()).backward()
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimiser.step()
        patch.detach().clamp_(0, 1)
    return patch.detach().cpu()


class _TensorPhoto:
    """A photo that is resized by torch, so that gradients flow back to its pixels."""

    def __init__(self, picture: Tensor) -> None:
        self._picture, self.size = picture, (picture.shape[2], picture.shape[1])

    def crop(self, box: Box, shape: tuple[int, int], *, sharp: bool = False) -> Tensor:
        left, top, right, bottom = map(round, box)
        part = self._picture[:3, top:bottom, left:right]
        return 255 * _resized(part, shape, "bicubic" if sharp else "bilinear").permute(1, 2, 0)


def encode_pictures(encoder: Encoder, pictures: list[Tensor]) -> tuple[Features, Tensor]:
    """Return the features of patched pictures, and the patch's share of the attention that finds the subject."""
    photos = list(map(_TensorPhoto, pictures))
    _, features = encoder.encode(photos, "source", describe=False)
    if features.glance_attention is None:
        return features, torch.ones(1)
    shares = []
    for picture, photo, attention in zip(pictures, photos, features.glance_attention, strict=True):
        columns, rows = glance_shape(photo.size)
        mask = _resized(picture[3:], (columns * TOKEN_SIDE, rows * TOKEN_SIDE), "bicubic").clamp(0, 1)
        shares.append(attention[: rows * columns] @ F.avg_pool2d(mask, TOKEN_SIDE).flatten())
    return features, torch.stack(shares)


def _resized(picture: Tensor, size: tuple[int, int], mode: str = "bilinear") -> Tensor:
    return F.interpolate(picture[None], size[::-1], mode=mode, antialias=True)[0]
