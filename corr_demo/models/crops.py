"""Crop photos to the pixels that go into a network."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from corr_demo.common.threads import in_parallel
from corr_demo.images.framing import Box, Frame


class Croppable(Protocol):
    """What the networks need from a photo. A `Photo` provides it, and so does a tensor that is being optimised."""

    @property
    def size(self) -> tuple[int, int]: ...

    def crop(self, box: Box, shape: tuple[int, int], *, sharp: bool = False) -> Any:
        """Return the box resized to `shape`, as an array or tensor of RGB from 0 to 255, (height, width, 3)."""


def square_crops(photos: Sequence[Croppable], frames: Sequence[Frame], side: int, *, sharp: bool = False) -> Tensor:
    """Crop each photo to its frame and stretch it to a square: (B, side, side, 3)."""
    crops = in_parallel(lambda photo, frame: photo.crop(frame.box, (side, side), sharp=sharp), photos, frames)
    return torch.stack(list(map(torch.as_tensor, crops)))
