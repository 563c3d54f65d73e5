"""Finding the subject in a whole photo, so that the networks spend their few pixels on it."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corr_demo.dino import TOKEN_SIDE, Dino
from corr_demo.framing import Frame
from corr_demo.images import Photo

_GLANCE_TOKENS = 64
_FEWEST_ACROSS, _MOST_ALONG = 6, 48  # a panorama gets more tokens, or its subject would have none
_NOISE = 1.5  # attention under this many medians is background
_REACH = 1.8  # deviations to each side; even attention then keeps all that it covers, which takes √3
_LEAST_SIDE = 0.4  # of the photo's short side
_USUAL_STRETCH, _MOST_STRETCH = 1.25, 1.75  # the second is for photos too narrow for the first


def glance(dino: Dino, photo: Photo) -> tuple[Frame, Tensor]:
    """A coarse look at the whole photo: its subject's frame, and its class token, (1, 384)."""
    columns, rows = _glance_shape(photo.size)
    pixels = Frame.whole(photo.size).sharp_pixels(photo, (columns * TOKEN_SIDE, rows * TOKEN_SIDE))
    sight = dino(torch.from_numpy(pixels)[None])
    return _frame_subject(sight.attention[0].cpu().numpy(), photo.size), sight.summary


def _glance_shape(size: tuple[int, int]) -> tuple[int, int]:
    """The (columns, rows) of tokens for a photo of `size`, in about its proportions."""
    scale = max(math.sqrt(_GLANCE_TOKENS / math.prod(size)), _FEWEST_ACROSS / min(size))
    columns, rows = (min(round(length * scale), _MOST_ALONG) for length in size)
    return columns, rows


def _frame_subject(attention: NDArray[np.float32], size: tuple[int, int]) -> Frame:
    """A nearly square frame around the `attention`, (rows, columns), that was paid to a whole photo."""
    weights = (attention - _NOISE * np.median(attention)).clip(min=0) + 1e-9
    # Across a panorama, stray attention far away would widen the frame, so there the strongest counts for more.
    for power in (1, 2, 3):
        spreads = [_mean_and_deviation((weights**power).sum(axis), length) for axis, length in enumerate(size)]
        centre, deviation = np.transpose(spreads)
        sides = np.minimum(2 * _REACH * deviation, size)
        sides = sides.clip(max(sides.max() / _USUAL_STRETCH, _LEAST_SIDE * min(size)), size)
        if sides.max() <= _MOST_STRETCH * sides.min():
            break
    start = (centre - sides / 2).clip(0, size - sides)
    left, top, right, bottom = np.concatenate([start, np.minimum(start + sides, size)]).tolist()
    return Frame(size, (left, top, right, bottom))


def _mean_and_deviation(weights: NDArray[np.float32], length: int) -> tuple[float, float]:
    """Of a histogram whose bins divide `length` evenly."""
    step = length / len(weights)
    centres = (np.arange(len(weights)) + 0.5) * step
    mean = np.average(centres, weights=weights)
    return mean, math.sqrt(np.average((centres - mean) ** 2, weights=weights) + step**2 / 12)
