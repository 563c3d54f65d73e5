"""Looks for a mark, such as a stamp or a watermark, that is the same to the pixel in the photos of one class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from corr_demo.images.framing import Box

_SHORT_SIDE, _LONGEST_SIDE, _WINDOW = 96, 288, 10  # pixels of the small copies that are searched
_OFFSETS = (-3, 0, 3)  # from a box's centre, since a box seldom sits squarely on a mark
_LEAST_CONTRAST = 10  # out of 255; a flatter window matches anywhere
_MOST_ERROR = 0.2  # of a match, as a share of the window's own variance
_FEWEST_OWN, _MOST_OTHERS = 0.5, 0.1  # the shares of the class's photos and of the others that have it
_CLEAR_GAP, _CERTAIN_GAP = 4, 6  # how many times worse it matches in the others; a brand's print can reach about 3
_EXACT = 0.07  # an error that resizing and compression alone can cause


class FoundMark(NamedTuple):
    boxes: list[Box | None]  # where it is in each of the class's photos, from 0 to 1
    is_certain: bool


def small_copy(image: Image.Image) -> Tensor:
    """Shrink a photo for the search: (3, height, width). It is a little blurred, to forgive a shift of half a pixel."""
    scale = _SHORT_SIDE / min(image.size)
    width, height = (min(round(side * scale), _LONGEST_SIDE) for side in image.size)
    pixels = torch.tensor(np.array(image.resize((width, height), Image.Resampling.BILINEAR)))
    return F.avg_pool2d(pixels.permute(2, 0, 1).float() - 128, 2, 1)


def find_mark(
    own: Sequence[Tensor], others: Sequence[Tensor], seeds: Sequence[tuple[int, float, float]]
) -> FoundMark | None:
    """Return the mark that a class's `own` photos share and the `others` lack, if there is one.

    Each of the `seeds` is a place to take it from: one of the `own` photos, and an x and a y from 0 to 1.
    """
    windows = torch.cat([_windows_around(own[photo], x, y) for photo, x, y in seeds])
    sources = torch.tensor([photo for photo, *_ in seeds]).repeat_interleave(len(_OFFSETS) ** 2)
    kept, errors = windows.flatten(1).std(1) >= _LEAST_CONTRAST, torch.zeros(len(own), len(windows))
    for photo, pixels in enumerate(own):
        if not kept.any():
            return None
        errors[photo, kept] = _best_matches(pixels, windows[kept])[0]
        kept &= (errors > _MOST_ERROR).sum(0) <= (1 - _FEWEST_OWN) * (len(own) - 1)  # most drop out early
    if not kept.any():
        return None
    usual = errors.scatter(0, sources[None], torch.nan)[:, kept].nanmedian(0).values
    elsewhere = torch.stack([_best_matches(pixels, windows[kept])[0] for pixels in others]).quantile(_MOST_OTHERS, 0)
    gap, best = (elsewhere / usual.clamp_min(_EXACT)).max(0)
    if gap < _CLEAR_GAP:
        return None
    matches = (_best_matches(pixels, windows[kept][best, None]) for pixels in own)
    boxes = [tuple(box[0].tolist()) if error <= _MOST_ERROR else None for error, box in matches]
    return FoundMark(boxes, bool(gap >= _CERTAIN_GAP))


def _windows_around(pixels: Tensor, x: float, y: float) -> Tensor:
    _, height, width = pixels.shape
    lefts, tops = (
        [min(max(round(place * length) + offset - _WINDOW // 2, 0), length - _WINDOW) for offset in _OFFSETS]
        for place, length in ((x, width), (y, height))
    )
    windows = torch.stack([pixels[:, top : top + _WINDOW, left : left + _WINDOW] for top in tops for left in lefts])
    return windows - windows.mean((1, 2, 3), keepdim=True)


def _best_matches(pixels: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """Return each window's least squared error in a photo, whatever the brightness there, and the box of that match."""
    moments = F.avg_pool2d(torch.stack([pixels.mean(0), pixels.square().mean(0)]), _WINDOW, 1)
    theirs, ours = (moments[1] - moments[0].square()) * windows[0].numel(), windows.square().sum((1, 2, 3))
    errors, places = (theirs - 2 * F.conv2d(pixels, windows)).flatten(1).min(1)
    corner = torch.stack([places % theirs.shape[1], places // theirs.shape[1]], 1)
    return 1 + errors / ours, torch.cat([corner, corner + _WINDOW], 1) / torch.tensor(pixels.shape[:0:-1] * 2)
