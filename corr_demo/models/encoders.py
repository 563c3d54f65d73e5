"""Encoders turn photos into features. Queries and gallery photos go through the same steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from corr_demo.common.bundled import BACKGROUND
from corr_demo.common.digests import digest, to_json
from corr_demo.errors import CorrDemoError
from corr_demo.images.framing import Frame, Points
from corr_demo.images.photos import Photo
from corr_demo.models.backbones import Backbone
from corr_demo.models.crops import Croppable, square_crops
from corr_demo.models.dino import BLOCKS, DINO_SMALL, Dino
from corr_demo.models.encoding import Encoding
from corr_demo.models.matching.matchers import DinoMatcher, Matcher, Role
from corr_demo.models.matching.weights import bundled_matcher, serialise_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.models.subject import frame_focus, glance
from corr_demo.models.textures import cell_textures

_GLANCE_WEIGHT, _TEXTURE_WEIGHT = 0.5, 2  # in the embedding, beside 1 for each of the frame's two parts
_BLOCKS_READ = {"last": (11,), "mixed": (5, 7, 11)}  # of a ViT with 12


class Features(NamedTuple):
    """What the networks computed for B photos. None of it depends on a label."""

    embeddings: Tensor  # (B, E), at unit length
    patches: Tensor  # (B, grid², C), unnormalised, row by row
    attention: Tensor | None = None  # (B, grid²), from an encoder that has it
    descriptions: Tensor | None = None  # (B, ...), the matcher's
    glance_tokens: Tensor | None = None  # (B, T, 384), padded. Only queries keep these two, for a focus
    glance_attention: Tensor | None = None  # (B, T)
    textures: Tensor | None = None  # (B, cells, 9), which only queries have too

    def of(self, photos: slice) -> "Features":
        return Features._make(None if each is None else each[photos] for each in self)


@dataclass(frozen=True)
class EncoderConfig:
    """The part of a recipe that decides what a gallery stores about each photo."""

    kind: type["Encoder"]
    backbone: str  # a timm model, or "inaturalist"
    crop: int  # the side of the backbone's input, in pixels
    grid: int  # the patches along each side
    layers: str = "last"

    @property
    def encoding(self) -> Encoding | None:
        """What a build may choose, or None if this kind of encoder looks at photos in one way only."""
        if not issubclass(self.kind, DinoEncoder):
            return None
        return Encoding("subject" if self.kind.finds_subject else "whole", self.layers, self.crop)

    @property
    def background_name(self) -> str:
        return f"{self.backbone}, {self.layers}"

    def with_encoding(self, encoding: Encoding) -> "EncoderConfig":
        kind, crop = SubjectEncoder if encoding.frame == "subject" else DinoEncoder, encoding.resolution
        return replace(self, kind=kind, crop=crop, grid=self.grid * crop // self.crop, layers=encoding.layers)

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

    has_attention: ClassVar[bool]  # whether it weighs its patches, which lets a focus take their place
    finds_subject: ClassVar[bool] = False  # whether the frame depends on what the photo shows
    short_side: ClassVar[int | None] = None  # what a photo is resized to before a centre crop

    @cached_property
    def backbone(self) -> Backbone:
        return Backbone.pretrained(self.config.backbone, self.config.crop, self.runtime, self.weights)

    @cached_property
    def matcher(self) -> Matcher:
        return self.load_matcher(self.runtime)

    @cached_property
    def background(self) -> Tensor | None:
        """The start of the embeddings of some photos of all kinds, at unit length, if they ship for this backbone."""
        vectors = load_file(BACKGROUND).get(self.config.background_name)
        return None if vectors is None else F.normalize(vectors.to(self.runtime.device, torch.float32))

    def configured(self, config: EncoderConfig) -> "Encoder":
        """Return an encoder of another size or kind, which shares this one's matcher."""
        return self if config == self.config else config.make(self.runtime, lambda _: self.matcher, self.weights)

    @property
    def backbone_sha256(self) -> str:
        return self.backbone.sha256

    @property
    def has_vit_backbone(self) -> bool:
        """Only a ViT is sure to take any resolution, and to have layers of one shape that can be mixed."""
        return self.config.backbone == DINO_SMALL or self.backbone.is_vit

    @property
    def imagenet_layer(self) -> Tensor | None:
        """The backbone's own classifier, if the mean patch is what it expects."""
        return None

    def fingerprint(self) -> str:
        """Hash everything that decides a photo's features."""
        networks = [self.backbone_sha256, digest(serialise_matcher(self.matcher)), self.matcher.backbone_sha256]
        # Released galleries know these two kinds by their short side.
        kind = self.short_side if type(self) in (CropEncoder, SubjectEncoder) else type(self).__name__
        layers = [] if self.config.layers == "last" else [self.config.layers]
        return digest(to_json([*networks, kind, self.config.crop, self.config.grid, *layers]))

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
        self, points: Points, photo: Photo, frame: Frame, features: Features, describe: bool, role: Role = "source"
    ) -> tuple[Frame, Features]:
        """Return a photo's frame and features for the subject under the points."""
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

    has_attention = False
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


class DinoEncoder(Encoder):
    """Looks at the whole photo. The embedding joins the class token with the patches that it attends to."""

    has_attention = True

    @cached_property
    def dino(self) -> Dino:
        """The network that gives the attention. The bundled matcher shares it, and it may be the backbone too."""
        return self.matcher.dino if isinstance(self.matcher, DinoMatcher) else Dino(self.runtime)

    @property
    def backbone_sha256(self) -> str:
        dino = self.dino
        return (dino if self.config.backbone == DINO_SMALL else self.backbone).sha256

    def encode_frames(
        self,
        photos: Sequence[Croppable],
        frames: Sequence[Frame],
        role: Role,
        describe: bool,
        glances: Tensor | None = None,
    ) -> Features:
        pixels = square_crops(photos, frames, self.config.crop, sharp=True).to(self.runtime.device)
        if self.config.layers == "mixed" and not self.has_vit_backbone:
            raise CorrDemoError(f"Only a ViT's layers can be mixed, and {self.config.backbone} is not one")
        seen, blocks = self.dino(pixels), _BLOCKS_READ[self.config.layers]
        if self.config.backbone == DINO_SMALL:
            summary, maps = seen.summary, [seen.maps[BLOCKS.index(block)] for block in blocks]
        else:
            summary, maps = self.backbone.summary_and_maps(pixels, [block - BLOCKS[-1] - 1 for block in blocks])
        patches, attention = self._patches(torch.stack(maps).mean(0)), seen.attention.flatten(1)

        parts = [(1.0, summary), (1.0, (attention[:, None] @ patches)[:, 0])]
        if self.finds_subject:
            parts.append((_GLANCE_WEIGHT, seen.summary if glances is None else glances))
        if len(maps) > 1:
            parts.append((_TEXTURE_WEIGHT, maps[0].mean((2, 3))))
        embeddings = F.normalize(torch.cat([weight * F.normalize(part) for weight, part in parts], dim=1))
        textures = cell_textures(pixels, self.config.grid) if role == "source" else None
        features = Features(embeddings, patches, attention, textures=textures)
        if not describe:
            return features
        if isinstance(self.matcher, DinoMatcher):
            return features._replace(descriptions=self.matcher.head.describe(self.matcher.mixed(seen)))
        return features._replace(descriptions=self.matcher.describe(photos, frames, role))

    def focused_embeddings(self, features: Features, part: Tensor) -> Tensor:
        """The part takes the place of the patches that attention pooled."""
        embeddings = features.embeddings.clone()
        pooled = embeddings[0, len(part) : 2 * len(part)]
        pooled.copy_(pooled.norm() * F.normalize(part, dim=0))
        return embeddings


class SubjectEncoder(DinoEncoder):
    """Glances at the whole photo, and then looks closely at its subject. The embedding draws on both looks."""

    finds_subject = True

    def encode(self, photos: Sequence[Croppable], role: Role, describe: bool) -> tuple[list[Frame], Features]:
        frames, seen = glance(self.dino, photos)
        features = self.encode_frames(photos, frames, role, describe, seen.summary)
        return frames, features._replace(glance_tokens=seen.tokens, glance_attention=seen.attention)

    def reframe(
        self, points: Points, photo: Photo, frame: Frame, features: Features, describe: bool, role: Role = "source"
    ) -> tuple[Frame, Features]:
        assert features.glance_tokens is not None
        assert features.glance_attention is not None
        focused = frame_focus(features.glance_tokens[0], features.glance_attention[0], points, frame)
        if focused == frame:
            return frame, features
        return focused, self.encode_frames([photo], [focused], role, describe)
