"""Find the subject in a whole photo, so that the networks spend their few pixels on it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from corr_demo.common.threads import in_parallel
from corr_demo.images.framing import Frame, Points
from corr_demo.models.crops import Croppable
from corr_demo.models.dino import TOKEN_SIDE, Dino, Glance

_GLANCE_TOKENS = 64
_FEWEST_ACROSS, _MOST_ALONG = 6, 48  # a panorama gets more tokens, or its subject would have none
_NOISE = 1.5  # attention below this multiple of the median counts as background
_REACH = 1.8  # a frame's half-width in standard deviations; √3 would just cover uniform attention
_LEAST_SIDE = 0.4  # a frame's shortest side, as a share of the photo's short side
_USUAL_STRETCH, _MOST_STRETCH = 1.25, 1.75  # aspect ratios; the second is for photos too narrow for the first
_FADE = 0.25  # how far a focus spreads, in squared cosine distances summed from token to token
_STEP = 0.06  # the least distance of a step between tokens, so that a focus does not cross an empty sky
_SAME_SUBJECT = 0.55  # how much of a frame's width and height the focused subject must fill, for that frame to stay


def glance(dino: Dino, photos: Sequence[Croppable]) -> tuple[list[Frame], Glance]:
    """Take a coarse look at each whole photo. Return its subject's frame, and what the network saw."""
    seen = dino.glance(in_parallel(_glance_pixels, photos))
    attention = zip(seen.attention.detach().cpu().numpy(), photos, strict=True)
    return [_frame_subject(_unpadded(each, photo.size), photo.size) for each, photo in attention], seen


def frame_focus(tokens: Tensor, attention: Tensor, points: Points, usual: Frame) -> Frame:
    """Return a frame around whatever lies under the points, or the `usual` frame if that shows the same subject.

    The `tokens`, (T, C), and the `attention`, (T,), come from `glance`.
    """
    size = usual.size
    unit_tokens, paid = (_unpadded(each.cpu().numpy(), size) for each in (F.normalize(tokens, dim=1), attention))
    weights = np.sqrt(paid) * np.exp(-_distances(unit_tokens, points / size) / _FADE)
    found = _frame_subject(weights, size)
    shared = np.ptp(found.corners.clip(*usual.corners), axis=0) / np.ptp(usual.corners, axis=0)
    if usual.holds(points).all() and shared.min() >= _SAME_SUBJECT:
        return usual
    margin = np.ptp(found.corners, axis=0) / 16
    start, end = Frame.around(size, np.vstack([found.corners, points - margin, points + margin])).corners
    return _centred((start + end) / 2, (end - start).clip(max(end - start) / _MOST_STRETCH, size), size)


def _distances(maps: NDArray[np.float32], points: Points) -> NDArray[np.float64]:
    """Return each token's shortest-path distance from the nearest point, given points that run from 0 to 1.

    A step between neighbouring tokens is longer the more their features differ.
    """
    shape, tokens = maps.shape[:2], torch.from_numpy(maps).flatten(0, 1)
    steps = _STEP + (1 - tokens @ tokens.T).square().numpy()
    places = np.indices(shape).reshape(2, -1).T
    touching = np.abs(places[:, None] - places).max(2) <= 1
    starts = np.ravel_multi_index(tuple((points[:, ::-1] * shape).astype(int).T), shape, mode="clip")
    return dijkstra(steps * touching, indices=np.unique(starts), min_only=True).reshape(shape)


def _glance_pixels(photo: Croppable) -> Tensor:
    columns, rows = glance_shape(photo.size)
    return torch.as_tensor(photo.crop((0, 0, *photo.size), (columns * TOKEN_SIDE, rows * TOKEN_SIDE), sharp=True))


def _unpadded(values: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    """Drop the padding from a glance's values and lay them out as a grid: (T, ...) → (rows, columns, ...)."""
    columns, rows = glance_shape(size)
    return values[: rows * columns].reshape(rows, columns, *values.shape[1:])


def glance_shape(size: tuple[int, int]) -> tuple[int, int]:
    """Return the (columns, rows) of tokens for a photo of `size`, in about its proportions."""
    scale = max(math.sqrt(_GLANCE_TOKENS / math.prod(size)), _FEWEST_ACROSS / min(size))
    columns, rows = (min(round(length * scale), _MOST_ALONG) for length in size)
    return columns, rows


def _frame_subject(attention: NDArray[np.float32], size: tuple[int, int]) -> Frame:
    """Return a nearly square frame around the bulk of a whole photo's `attention`, (rows, columns)."""
    weights = (attention - _NOISE * np.median(attention)).clip(min=0) + 1e-9
    # Across a panorama, stray attention far away would widen the frame, so there the strongest counts for more.
    for power in (1, 2, 3):
        spreads = [_mean_and_deviation((weights**power).sum(axis), length) for axis, length in enumerate(size)]
        centre, deviation = np.transpose(spreads)
        sides = np.minimum(2 * _REACH * deviation, size)
        sides = sides.clip(max(sides.max() / _USUAL_STRETCH, _LEAST_SIDE * min(size)), size)
        if sides.max() <= _MOST_STRETCH * sides.min():
            break
    return _centred(centre, sides, size)


def _centred(centre: NDArray[np.float64], sides: NDArray[np.float64], size: tuple[int, int]) -> Frame:
    """Return a frame with these sides around the centre, shifted just enough to lie inside the photo."""
    start = (centre - sides / 2).clip(0, size - sides)
    return Frame.around(size, np.stack([start, start + sides]))


def _mean_and_deviation(weights: NDArray[np.float32], length: int) -> tuple[float, float]:
    """Return the mean and standard deviation of a histogram whose bins divide `length` evenly."""
    step = length / len(weights)
    centres = (np.arange(len(weights)) + 0.5) * step
    mean = np.average(centres, weights=weights)
    return mean, math.sqrt(np.average((centres - mean) ** 2, weights=weights) + step**2 / 12)
