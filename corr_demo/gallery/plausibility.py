"""Detect damage in formats 1 to 4, which have no checksums, by looking for values that no build could have written."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image

from corr_demo.gallery.shards import Shard
from corr_demo.images.jpeg_ends import decode_jpeg

_ZEROS = bytes(4096)  # one zeroed disk block
_ROUNDING = 0.003  # ten times the error of storing a unit vector in float16
_LONGEST_SIDE = 1 << 28


def is_plausible(key: str, values: NDArray[Any], shard: Shard, row: int) -> bool:
    """Return whether a build could have written the `values`, which are one row of the shard's tensor `key`."""
    if key == "jpegs":
        return _is_whole_jpeg(values.tobytes())
    if key == "patches":
        return _patches_match_embedding(shard, row)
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
        decode_jpeg(content, least_side=1)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
    return _ZEROS not in content


def _patches_match_embedding(shard: Shard, row: int) -> bool:
    """Return whether a photo's patches agree with its embedding.

    With `paper`, the embedding is the mean patch. Otherwise its second part is the attention-weighted mean patch.
    """
    patches, embedding = shard["patches"][row], shard["embeddings"][row].float()
    if "scales" not in shard:
        return _distance(patches.float().mean(0), embedding) < _ROUNDING
    scales, width = shard["scales"][row, 0], patches.shape[1]
    peaks = torch.maximum(patches.amax(0).int(), -patches.amin(0).int())
    pooled = shard["attention"][row] @ patches.float() * scales
    # Quantising scales each channel to reach 127, unless it is almost zero, and rounds by up to half a step.
    is_scaled = bool(((peaks == 127) | (scales <= 1e-12)).all())
    tolerance = _ROUNDING + float(scales.norm() / pooled.norm())
    return is_scaled and _distance(pooled, embedding[width : 2 * width]) < min(tolerance, 0.2)


def _distance(first: torch.Tensor, second: torch.Tensor) -> float:
    return float((F.normalize(first, dim=0) - F.normalize(second, dim=0)).norm())
