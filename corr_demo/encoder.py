"""What the networks compute about a photo. Queries and gallery photos go through the same steps."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.backbones import Backbone
from corr_demo.framing import Frame
from corr_demo.images import Photo
from corr_demo.matching.matchers import Matcher, Role
from corr_demo.recipes import Recipe


class Encoder:
    """The matcher is loaded on first use, since kNN and EMD do without it."""

    def __init__(self, recipe: Recipe, load_matcher: Callable[[], Matcher], device: torch.device) -> None:
        self._recipe, self._load_matcher = recipe, load_matcher
        self.backbone = Backbone.pretrained(recipe.backbone, recipe.crop, device)

    @cached_property
    def matcher(self) -> Matcher:
        return self._load_matcher()

    def frame(self, size: tuple[int, int]) -> Frame:
        """One frame serves the backbone and the matcher, so that a matched point and a scored patch agree."""
        return Frame.centre_crop(size, self._recipe.short_side, self._recipe.crop)

    def patches(self, photos: Sequence[Photo]) -> Tensor:
        """Unnormalised features of the grid's cells, row by row: (B, grid², C)."""
        pixels = np.stack([self.frame(photo.size).pixels(photo, self._recipe.crop) for photo in photos])
        maps = F.adaptive_avg_pool2d(self.backbone(torch.from_numpy(pixels)), self._recipe.grid)
        return maps.flatten(2).mT.contiguous()

    def descriptions(self, photos: Sequence[Photo], role: Role) -> Tensor:
        return self.matcher.describe(photos, [self.frame(photo.size) for photo in photos], role)


def embedding(patches: Tensor) -> Tensor:
    """The mean patch at unit length: (..., M, C) → (..., C)."""
    return F.normalize(patches.mean(-2), dim=-1)
