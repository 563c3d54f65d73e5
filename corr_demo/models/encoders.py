"""Encoders turn photos into features. Queries and gallery photos go through the same steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.common.digests import digest, to_json
from corr_demo.images.framing import Frame, Points
from corr_demo.images.photos import Photo
from corr_demo.models.backbones import Backbone
from corr_demo.models.crops import Croppable, square_crops
from corr_demo.models.dino import DINO_SMALL, TOKEN_WIDTH, Dino
from corr_demo.models.matching.matchers import DinoMatcher, Matcher, Role
from corr_demo.models.matching.weights import bundled_matcher, serialise_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.models.subject import frame_focus, glance

_GLANCE_WEIGHT = 0.5  # in the embedding, beside 1 for each of the subject's two parts


class Features(NamedTuple):
    """What the networks computed for B photos. None of it depends on a label."""

    embeddings: Tensor  # (B, E), at unit length
    patches: Tensor  # (B, grid², C), unnormalised, row by row
    attention: Tensor | None = None  # (B, grid²), from an encoder that finds the subject
    descriptions: Tensor | None = None  # (B, ...), the matcher's
    glance_tokens: Tensor | None = None  # (B, T, 384), padded. Only queries keep these two, for a focus
    glance_attention: Tensor | None = None  # (B, T)

    def of(self, photos: slice) -> "Features":
        return Features._make(None if each is None else each[photos] for each in self)


@dataclass(frozen=True)
class EncoderConfig:
    """The part of a recipe that decides what a gallery stores about each photo."""

    kind: type["Encoder"]
    backbone: str  # a timm model, or "inaturalist"
    crop: int  # the side of the backbone's input, in pixels
    grid: int  # the patches along each side

    def make(
        self,
        runtime: Runtime,
        load_matcher: Callable[[Runtime], Matcher] = bundled_matcher,
        weights: memoryview | None = None,
    ) -> "Encoder":
        """Make the encoder. `weights` are those of a backbone that timm does not have."""
        return self.kind(self, runtime, load_matcher, weights)


@dataclass(eq=False)
class Encoder(ABC):
    """Frames each photo and runs the networks on that frame. A network is loaded when it is first needed.

    The backbone and the matcher see the same frame, so that a matched point and a scored patch agree.
    """

    config: EncoderConfig
    runtime: Runtime
    load_matcher: Callable[[Runtime], Matcher]
    weights: memoryview | None

    finds_subject: ClassVar[bool]  # whether the frame depends on what the photo shows, and comes with attention
    short_side: ClassVar[int | None] = None  # what a photo is resized to before a centre crop

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone.pretrained(self.config.backbone, self.config.crop, self.runtime, self.weights)

    @cached_property
    def matcher(self) -> Matcher:
        return self.load_matcher(self.runtime)

    @property
    def backbone_sha256(self) -> str:
        return self.backbone.sha256

    @property
    def imagenet_layer(self) -> Tensor | None:
        """The backbone's own classifier, if the mean patch is what it expects."""
        return None

    def fingerprint(self) -> str:
        """Hash everything that decides a photo's features."""
        networks = [self.backbone_sha256, digest(serialise_matcher(self.matcher)), self.matcher.backbone_sha256]
        # Released galleries know these two kinds by their short side.
        kind = self.short_side if type(self) in (CropEncoder, SubjectEncoder) else type(self).__name__
        return digest(to_json([*networks, kind, self.config.crop, self.config.grid]))

    def encode(self, photos: Sequence[Croppable], role: Role, describe: bool) -> tuple[list[Frame], Features]:
        """Return each photo's frame and its features. They have the matcher's descriptions if `describe` is true."""
        frames = [self.fixed_frame(photo.size) for photo in photos]
        return frames, self.encode_frames(photos, frames, role, describe)

    @abstractmethod
    def encode_frames(
        self, photos: Sequence[Croppable], frames: Sequence[Frame], role: Role, describe: bool
    ) -> Features:
        """Encode frames that are already known. Nothing outside them counts."""

    def fixed_frame(self, size: tuple[int, int]) -> Frame:
        """Return the frame of any photo of this size, for an encoder that does not find the subject."""
        return Frame.centre_crop(size, self.short_side, self.config.crop) if self.short_side else Frame.whole(size)

    def reframe(
        self, points: Points, photo: Photo, frame: Frame, features: Features, describe: bool
    ) -> tuple[Frame, Features]:
        """Return a query's frame and features for the subject under the points."""
        return frame, features

    def focused_embeddings(self, features: Features, part: Tensor) -> Tensor:
        """Return a query's embedding for finding photos that have a `part`, which is a mean of its patches."""
        return features.embeddings

    def _patches(self, maps: Tensor) -> Tensor:
        grid = self.config.grid
        pooled = maps if maps.shape[2:] == (grid, grid) else F.adaptive_avg_pool2d(maps, grid)
        return pooled.flatten(2).mT.contiguous()


class CropEncoder(Encoder):
    """The paper's encoder. It takes a centre crop, and the embedding is the mean patch."""

    finds_subject = False
    short_side: ClassVar[int] = 256

    @property
    def imagenet_layer(self) -> Tensor | None:
        return self.backbone.imagenet_layer

    def encode_frames(
        self, photos: Sequence[Croppable], frames: Sequence[Frame], role: Role, describe: bool
    ) -> Features:
        patches = self._patches(self.backbone(square_crops(photos, frames, self.config.crop)))
        descriptions = self.matcher.describe(photos, frames, role) if describe else None
        return Features(F.normalize(patches.mean(1), dim=1), patches, descriptions=descriptions)


class SubjectEncoder(Encoder):
    """Glances at the whole photo, and then looks closely at its subject. The embedding draws on both looks."""

    finds_subject = True

    @cached_property
    def dino(self) -> Dino:
        """The network that finds the subject. The bundled matcher shares it, and it may be the backbone too."""
        return self.matcher.dino if isinstance(self.matcher, DinoMatcher) else Dino(self.runtime)

    @property
    def backbone_sha256(self) -> str:
        dino = self.dino
        return (dino if self.config.backbone == DINO_SMALL else self.backbone).sha256

    def encode(self, photos: Sequence[Croppable], role: Role, describe: bool) -> tuple[list[Frame], Features]:
        frames, seen = glance(self.dino, photos)
        features = self.encode_frames(photos, frames, role, describe, seen.summary)
        return frames, features._replace(glance_tokens=seen.tokens, glance_attention=seen.attention)

    def encode_frames(
        self,
        photos: Sequence[Croppable],
        frames: Sequence[Frame],
        role: Role,
        describe: bool,
        glances: Tensor | None = None,
    ) -> Features:
        pixels = square_crops(photos, frames, self.config.crop, sharp=True).to(self.runtime.device)
        seen = self.dino(pixels)
        is_backbone = self.config.backbone == DINO_SMALL
        summary, maps = (seen.summary, seen.maps[-1]) if is_backbone else self.backbone.summary_and_maps(pixels)
        patches, attention = self._patches(maps), seen.attention.flatten(1)

        overall = seen.summary if glances is None else glances
        parts = [F.normalize(part, dim=1) for part in (summary, (attention[:, None] @ patches)[:, 0], overall)]
        embeddings = F.normalize(torch.cat([*parts[:2], _GLANCE_WEIGHT * parts[2]], dim=1), dim=1)
        if not describe:
            return Features(embeddings, patches, attention)
        if isinstance(self.matcher, DinoMatcher):
            return Features(embeddings, patches, attention, self.matcher.head.describe(self.matcher.mixed(seen)))
        return Features(embeddings, patches, attention, self.matcher.describe(photos, frames, role))

    def reframe(
        self, points: Points, photo: Photo, frame: Frame, features: Features, describe: bool
    ) -> tuple[Frame, Features]:
        assert features.glance_tokens is not None
        assert features.glance_attention is not None
        focused = frame_focus(features.glance_tokens[0], features.glance_attention[0], points, frame)
        if focused == frame:
            return frame, features
        return focused, self.encode_frames([photo], [focused], "source", describe)

    def focused_embeddings(self, features: Features, part: Tensor) -> Tensor:
        """The part takes the place of the patches that attention pooled."""
        embeddings = features.embeddings.clone()
        pooled = embeddings[0, -TOKEN_WIDTH - len(part) : -TOKEN_WIDTH]
        pooled.copy_(pooled.norm() * F.normalize(part, dim=0))
        return embeddings
