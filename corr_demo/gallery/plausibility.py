"""Formats 1 to 4 have no checksums. Damage shows there as values that no build could have written."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image

from corr_demo.gallery.shards import Shard
from corr_demo.images.photos import Photo

_ZEROS = bytes(4096)  # a block of a disk
_ROUNDING = 0.003  # ten times what float16 does to a unit vector
_LONGEST_SIDE = 1 << 28


def is_plausible(key: str, values: NDArray[Any], shard: Shard, row: int) -> bool:
    """Whether the `values`, which the shard has in that row of that tensor, are as a build leaves them."""
    if key == "jpegs":
        return _is_whole_jpeg(values.tobytes())
    if key == "patches":
        return _give_the_embedding(shard, row)
    if key == "descriptions":  # each is a blend of unit vectors
        shortest, longest = shard[key][row].float().norm(dim=-1).aminmax()
        return bool(0 < shortest <= longest <= 1 + _ROUNDING)
    if key == "sizes":
        return bool(0 < values.min() <= values.max() < _LONGEST_SIDE)
    with np.errstate(all="ignore"):
        if key in ("embeddings", "attention"):
            total = np.linalg.norm(values.astype(np.float32)) if key == "embeddings" else values.sum()
            return bool(abs(total - 1) < _ROUNDING)
        return bool(values.any() and np.isfinite(values).all())


def _is_whole_jpeg(content: bytes) -> bool:
    try:
        image = Photo.from_copy(content, (1, 1)).image
        image.draft(None, (1, 1))
        image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
    return _ZEROS not in content


def _give_the_embedding(shard: Shard, row: int) -> bool:
    """It is the mean patch with `paper`. Otherwise its second part is the patches' mean by attention."""
    patches, embedding = shard["patches"][row], shard["embeddings"][row].float()
    if "scales" not in shard:
        return _distance(patches.float().mean(0), embedding) < _ROUNDING
    scales, width = shard["scales"][row, 0], patches.shape[1]
    peaks = torch.maximum(patches.amax(0).int(), -patches.amin(0).int())
    pooled = shard["attention"][row] @ patches.float() * scales
    # Each channel is scaled to reach 127, unless it is all but zero, and is then off by up to half a step.
    is_scaled = bool(((peaks == 127) | (scales <= 1e-12)).all())
    tolerance = _ROUNDING + float(scales.norm() / pooled.norm())
    return is_scaled and _distance(pooled, embedding[width : 2 * width]) < min(tolerance, 0.2)


def _distance(first: torch.Tensor, second: torch.Tensor) -> float:
    return float((F.normalize(first, dim=0) - F.normalize(second, dim=0)).norm())
