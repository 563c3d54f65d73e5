"""The two matchers: a feature extractor each, in front of the same kind of Hough head."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import timm
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from safetensors.torch import save
from torch import Tensor, nn

from corr_demo.common.digests import digest
from corr_demo.images.framing import Frame, Points, checked_points
from corr_demo.images.photos import Photo
from corr_demo.models.backbones import Backbone
from corr_demo.models.compiling import Compiled
from corr_demo.models.crops import Croppable, square_crops
from corr_demo.models.dino import BLOCKS, TOKEN_SIDE, TOKEN_WIDTH, Dino, VitOutputs
from corr_demo.models.exporting import Export
from corr_demo.models.matching.head import HeadConfig, HoughHead, Votes, Voting
from corr_demo.models.runtime import Runtime
from corr_demo.models.subject import glance

Role = Literal["source", "target"]
Transfer = Callable[[ArrayLike], Points]

_SMALL_SUBJECT = 0.7  # as a share of the photo's area; a larger subject gains nothing from a close-up
_CLOSE_UP_MARGIN, _CLOSE_UP_INSIDE = 1.3, 0.95


class Matcher(nn.Module, ABC):
    """Moves points between photos. It describes each photo separately, so a gallery photo is described only once."""

    kind: ClassVar[str]
    side: ClassVar[int]  # the side of its square input, in pixels
    stored_dtype: ClassVar[torch.dtype]  # the type of the weights in its file
    backbone_sha256 = ""  # the hash of any weights that it needs besides those in its own file

    def __init__(self, config: HeadConfig, runtime: Runtime, ranking_dtype: torch.dtype) -> None:
        super().__init__()
        self.head, self._runtime, self._ranking_dtype = HoughHead(config), runtime, ranking_dtype

    @property
    def name(self) -> str:
        config = self.head.config
        return f"{self.kind}-{config.sharing if config.radius else 'no-voting'}"

    @abstractmethod
    def feature_maps(self, pixels: Tensor, role: Role) -> Tensor:
        """Compute feature maps: RGB from 0 to 255, (B, side, side, 3) → (B, channels, h, w)."""

    def describe(self, photos: Sequence[Croppable], frames: Sequence[Frame], role: Role) -> Tensor:
        return self.head.describe(self.feature_maps(square_crops(photos, frames, self.side), role))

    def locate(self, queries: Tensor, candidates: Tensor, points: Tensor) -> Tensor:
        """Run the head's `transfer` at the ranking precision, which may be lower since ranking has many pairs."""
        return self.head.transfer(queries, candidates, points, self._ranking_votes)

    @cached_property
    def _ranking_votes(self) -> Votes:
        voting, config = Voting(self.head, self._ranking_dtype), self.head.config
        if not (self._runtime.compiles and self._ranking_dtype == torch.float32):
            return voting
        example = torch.zeros(1, 2, config.side**2, len(config.scales), config.width)
        name = repr(config) + digest(save(voting.state_dict()))
        return Compiled(Export(voting, example, free_axes=()), name, torch.float32)

    def transfer(self, source: Photo, target: Photo, points: ArrayLike) -> Points:
        """Say where points of one photo lie in another. The points are checked before any network runs."""
        checked = checked_points(points, source.size)
        return self.between(source, target)(checked) if len(checked) else checked

    @torch.inference_mode()
    def between(self, source: Photo, target: Photo) -> Transfer:
        """Describe two photos once, and return a function that moves any (x, y) points from one to the other."""
        move, size = self._between(source, target), source.size

        @torch.inference_mode()
        def transfer(points: ArrayLike) -> Points:
            checked = checked_points(points, size)
            return move(checked) if len(checked) else checked

        return transfer

    def _between(self, source: Photo, target: Photo) -> Transfer:
        return self._between_frames(source, target, (Frame.whole(source.size), Frame.whole(target.size)))

    def _between_frames(self, source: Photo, target: Photo, frames: Sequence[Frame]) -> Transfer:
        source_frame, target_frame = frames
        sources = self.describe([source], [source_frame], "source")
        targets = self.describe([target], [target_frame], "target")

        def move(points: ArrayLike) -> Points:
            unit_points = torch.from_numpy(source_frame.to_unit(points)).to(self.head.cells)
            return target_frame.to_photo(self.head.transfer(sources, targets, unit_points)[0].cpu().numpy())

        return move


class DinoMatcher(Matcher):
    """The bundled matcher: frozen DINOv2-S, and a trained mix of its blocks' tokens."""

    kind = "bundled"
    side = 224
    stored_dtype = torch.float16
    DROPOUT = 0.3

    def __init__(self, config: HeadConfig, runtime: Runtime) -> None:
        super().__init__(config, runtime, runtime.dtype)
        self.dino = Dino(runtime)
        self.backbone_sha256 = self.dino.sha256
        width = config.channels
        self.mix = nn.Conv2d(len(BLOCKS) * TOKEN_WIDTH, width, 1)
        self.context = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1), nn.GELU(), nn.Conv2d(width, width, 3, padding=1)
        )
        self.to(runtime.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def feature_maps(self, pixels: Tensor, role: Role) -> Tensor:
        return self.mixed(self.dino(pixels))

    def mixed(self, outputs: VitOutputs) -> Tensor:
        maps = self.mix(F.dropout(torch.cat(outputs.maps, dim=1), self.DROPOUT, self.training))
        if maps.shape[-1] != (side := self.side // TOKEN_SIDE):  # what follows was trained on this many tokens
            maps = F.interpolate(maps, (side, side), mode="bilinear", antialias=True)
        return maps + self.context(maps)

    def _between(self, source: Photo, target: Photo) -> Transfer:
        """Match the whole photos. If a subject is small, refine the points on the subjects between close-ups."""
        roughly = super()._between(source, target)
        ours, theirs = (frame.grown(_CLOSE_UP_MARGIN) for frame in glance(self.dino, [source, target])[0])
        if min(ours.share, theirs.share) >= _SMALL_SUBJECT:
            return roughly
        closely = self._between_frames(source, target, (ours, theirs))

        def move(points: ArrayLike) -> Points:
            moved = roughly(points)
            inside = np.abs(np.hstack([ours.to_unit(points), theirs.to_unit(moved)])).max(1) <= _CLOSE_UP_INSIDE
            if inside.any():
                moved[inside] = closely(np.asarray(points)[inside])
            return moved

        return move


class PublishedMatcher(Matcher):
    """Min and Cho's network: one ResNet-101 tower for the source and another for the target."""

    kind = "published"
    side = 240
    stored_dtype = torch.float32
    _LAYER3 = 3

    def __init__(self, config: HeadConfig, runtime: Runtime) -> None:
        # It always runs in float32, since rounding can tip a near tie and give another point than the authors' code.
        super().__init__(config, runtime, torch.float32)
        self.towers = nn.ModuleDict({role: self._tower() for role in ("source", "target")})
        self._backbones: dict[str, Backbone] = {}
        self.head.to(runtime.device)

    def feature_maps(self, pixels: Tensor, role: Role) -> Tensor:
        # A backbone folds and rounds its network, so it gets a copy and the towers stay as they were loaded.
        if role not in self._backbones:
            tower = deepcopy(self.towers[role])
            self._backbones[role] = Backbone(tower, self._LAYER3, self._runtime, digest(save(tower.state_dict())))
        return self._backbones[role](pixels)

    @staticmethod
    def _tower() -> nn.Module:
        tower = timm.create_model("resnet101.tv_in1k", num_classes=0)
        tower.layer4 = nn.Identity()
        return tower
