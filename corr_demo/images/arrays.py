"""Convert photos that are given as NumPy arrays or tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from corr_demo.images.colours import picture_from

_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
_OVERSHOOT = 0.25  # how far, as a share of white, a resize or a filter may push a value out of its range


def picture_of_array(array: NDArray[Any] | Tensor) -> Image.Image:
    """Convert grey, RGB or RGBA pixels, with their channels first or last, to an 8-bit picture. Raises ValueError."""
    if isinstance(array, Tensor):
        values = (array.float() if array.is_floating_point() else array).numpy(force=True)
    else:
        values = array
    if values.dtype.kind not in "buif":
        raise ValueError(f"its array holds {values.dtype}, not numbers")
    if not values.size:
        raise ValueError("it has no pixels")
    values = _channels_last(values, first_is_usual=isinstance(array, Tensor))
    if values.dtype.kind != "u" or values.dtype.itemsize > 2:
        values = _scaled(values)
    colours, alpha = (values[..., :3], values[..., 3]) if values.shape[2] == 4 else (values, None)
    return picture_from(colours, alpha, bits=8 if values.dtype == np.uint8 else 16)


def is_stack(photos: NDArray[Any] | Tensor) -> bool:
    """Return whether an array's first axis runs over several photos, and not over the rows or channels of one."""
    shape = photos.shape
    if len(shape) == 3:
        return shape[2] not in _CHANNELS and not (isinstance(photos, Tensor) and shape[0] in _CHANNELS)
    return len(shape) in (1, 4)


def _channels_last(values: NDArray[Any], *, first_is_usual: bool) -> NDArray[Any]:
    if values.ndim == 4 and len(values) == 1:  # a batch of one
        values = values[0]
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3 or not {values.shape[0], values.shape[2]} & set(_CHANNELS):
        raise ValueError(f"its shape is {values.shape}, and a photo is (height, width) with 1, 3 or 4 channels")
    is_first = values.shape[0] in _CHANNELS and (first_is_usual or values.shape[2] not in _CHANNELS)
    return values.transpose(1, 2, 0) if is_first else values


def _scaled(values: NDArray[Any]) -> NDArray[Any]:
    """Convert values that run from 0 to 1 or to 255 to 8 bits. Larger ones are left for `picture_from` to judge."""
    if values.dtype.kind == "b":
        return values.astype(np.float32)
    if np.isnan(values).all():
        raise ValueError("all its values are NaN")
    lowest, peak = np.nanmin(values), np.nanmax(values)
    white = 1 if values.dtype.kind == "f" and peak < 255 / 16 else 255
    if lowest < -_OVERSHOOT * white or (white == 1 and peak > 1 + _OVERSHOOT):
        raise ValueError(
            f"its values run from {lowest:.3g} to {peak:.3g}; give them from 0 to 1 or to 255, and not normalised"
        )
    if peak > (white * (1 + _OVERSHOOT) if values.dtype.kind == "f" else white):
        return values
    return np.nan_to_num(values * (255 / white)).round().clip(0, 255).astype(np.uint8)
