"""What the networks compute about a photo. Queries and gallery photos go through the same steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.common.batching import in_parallel
from corr_demo.images.framing import Frame, Points
from corr_demo.images.photos import Photo
from corr_demo.models.backbones import Backbone
from corr_demo.models.cells import cell_means
from corr_demo.models.dino import TOKEN_WIDTH, Dino, Sight
from corr_demo.models.matching.matchers import DinoMatcher, Matcher, Role
from corr_demo.models.subject import frame_focus, glance
from corr_demo.recipes import DINO_SMALL, Recipe

_GLANCE_WEIGHT = 0.5  # in the embedding, beside 1 for each of the subject's two parts


class Features(NamedTuple):
    """Of B photos. No label has had a say in them."""

    embeddings: Tensor  # (B, E), at unit length
    patches: Tensor  # (B, grid², C), unnormalised, row by row
    attention: Tensor | None  # (B, grid²), for the fitted recipes
    descriptions: Tensor | None  # (B, ...), the matcher's
    glance_tokens: Tensor | None = None  # (B, T, 384), padded. Only queries keep these two, for a focus
    glance_attention: Tensor | None = None  # (B, T)

    def of(self, photos: slice) -> "Features":
        return Features._make(None if each is None else each[photos] for each in self)


class Encoder(ABC):
    """One frame serves the backbone and the matcher, so that a matched point and a scored patch agree."""

    backbone_sha256: str
    imagenet_layer: Tensor | None = None  # the backbone's own classifier, where it takes the mean patch

    def __init__(
        self, recipe: Recipe, load_matcher: Callable[[], Matcher], device: torch.device, weights: bytes | None
    ) -> None:
        self.recipe, self._load_matcher, self.device = recipe, load_matcher, device
        self._load(partial(Backbone.pretrained, recipe.backbone, recipe.crop, device, weights))

    @abstractmethod
    def _load(self, backbone: Callable[[], Backbone]) -> None: ...

    @cached_property
    def matcher(self) -> Matcher:
        return self._load_matcher()

    @abstractmethod
    def encode(self, photos: Sequence[Photo], role: Role, methods: Sequence[str]) -> tuple[list[Frame], Features]:
        """Each photo's frame, and the features that `methods` need."""

    @abstractmethod
    def look_at(self, photos: Sequence[Photo], frames: Sequence[Frame], role: Role, methods: Sequence[str]) -> Features:
        """The same for frames that are known. Nothing outside them counts."""

    def turn_to(
        self, points: Points, photo: Photo, frame: Frame, features: Features, method: str
    ) -> tuple[Frame, Features]:
        """A query's frame and features, for the subject under the points."""
        return frame, features

    def narrow_to(self, cells: Tensor, features: Features) -> Features:
        """A query's features, with an embedding that finds photos with such cells."""
        return features


def make_encoder(
    recipe: Recipe, load_matcher: Callable[[], Matcher], device: torch.device, weights: bytes | None = None
) -> Encoder:
    """`weights` are those of a backbone that timm does not have."""
    return (SubjectEncoder if recipe.fitted else CropEncoder)(recipe, load_matcher, device, weights)


class CropEncoder(Encoder):
    """The paper's: a centre crop, whose embedding is its mean patch. Only CHM loads the matcher."""

    def _load(self, backbone: Callable[[], Backbone]) -> None:
        self._backbone = backbone()
        self.backbone_sha256, self.imagenet_layer = self._backbone.sha256, self._backbone.imagenet_layer

    def encode(self, photos: Sequence[Photo], role: Role, methods: Sequence[str]) -> tuple[list[Frame], Features]:
        frames = [self.recipe.fixed_frame(photo.size) for photo in photos]
        return frames, self.look_at(photos, frames, role, methods)

    def look_at(self, photos: Sequence[Photo], frames: Sequence[Frame], role: Role, methods: Sequence[str]) -> Features:
        pixels = np.stack(in_parallel(partial(Frame.pixels, side=self.recipe.crop), frames, photos))
        descriptions = self.matcher.describe(photos, frames, role) if "chm" in methods else None
        return self.features_of(torch.from_numpy(pixels))._replace(descriptions=descriptions)

    def features_of(self, pixels: Tensor) -> Features:
        """Of crops, (B, side, side, 3), without the matcher's."""
        patches = _patches(self._backbone(pixels), self.recipe.grid)
        return Features(F.normalize(patches.mean(1), dim=1), patches, None, None)


class SubjectEncoder(Encoder):
    """A glance at the whole photo, then a close look at its subject. The embedding draws on both."""

    def _load(self, backbone: Callable[[], Backbone]) -> None:
        self.dino = self.matcher.dino if isinstance(self.matcher, DinoMatcher) else Dino(self.device)
        self._backbone = None if self.recipe.backbone == DINO_SMALL.backbone else backbone()
        self.backbone_sha256 = (self._backbone or self.dino).sha256

    def encode(self, photos: Sequence[Photo], role: Role, methods: Sequence[str]) -> tuple[list[Frame], Features]:
        frames, seen = glance(self.dino, photos)
        features = self.look_at(photos, frames, role, methods, seen.summary)
        return frames, features._replace(glance_tokens=seen.tokens, glance_attention=seen.attention)

    def turn_to(
        self, points: Points, photo: Photo, frame: Frame, features: Features, method: str
    ) -> tuple[Frame, Features]:
        assert features.glance_tokens is not None
        assert features.glance_attention is not None
        focused = frame_focus(features.glance_tokens[0], features.glance_attention[0], points, frame)
        if focused == frame:
            return frame, features
        return focused, self.look_at([photo], [focused], "source", [method])

    def narrow_to(self, cells: Tensor, features: Features) -> Features:
        """The cells take the place of the patches that attention pooled."""
        embeddings = features.embeddings.clone()
        pooled = embeddings[0, -TOKEN_WIDTH - features.patches.shape[2] : -TOKEN_WIDTH]
        pooled.copy_(pooled.norm() * F.normalize(cell_means(features.patches)[0, cells].mean(0), dim=0))
        return features._replace(embeddings=embeddings)

    def look_at(
        self,
        photos: Sequence[Photo],
        frames: Sequence[Frame],
        role: Role,
        methods: Sequence[str],
        glances: Tensor | None = None,
    ) -> Features:
        close_ups = in_parallel(partial(Frame.sharp_pixels, shape=(self.recipe.crop,) * 2), frames, photos)
        features, sight = self.features_of(torch.from_numpy(np.stack(close_ups)).to(self.device), glances)
        if not {"emd", "chm"} & set(methods):
            return features
        if isinstance(self.matcher, DinoMatcher):
            return features._replace(descriptions=self.matcher.head.describe(self.matcher.mixed(sight)))
        return features._replace(descriptions=self.matcher.describe(photos, frames, role))

    def features_of(self, pixels: Tensor, glances: Tensor | None) -> tuple[Features, Sight]:
        """Of close-ups, (B, side, side, 3), without the matcher's."""
        sight = self.dino(pixels)
        summary, maps = self._backbone.summary_and_maps(pixels) if self._backbone else (sight.summary, sight.maps[-1])
        patches, attention = _patches(maps, self.recipe.grid), sight.attention.flatten(1)

        overall = sight.summary if glances is None else glances
        parts = [F.normalize(part, dim=1) for part in (summary, (attention[:, None] @ patches)[:, 0], overall)]
        embeddings = F.normalize(torch.cat([*parts[:2], _GLANCE_WEIGHT * parts[2]], dim=1), dim=1)
        return Features(embeddings, patches, attention, None), sight


def _patches(maps: Tensor, grid: int) -> Tensor:
    pooled = maps if maps.shape[2:] == (grid, grid) else F.adaptive_avg_pool2d(maps, grid)
    return pooled.flatten(2).mT.contiguous()
