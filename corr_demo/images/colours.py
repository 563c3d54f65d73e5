"""Any kind of pixels as the sRGB that a person would see."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

_BAND_PIXELS = 1 << 23
STRAY_SHARE = 1e-4  # of a photo's values, which may be a sensor's hot pixels
_WHITE_14_BIT, _WHITE_16_BIT = 16383, 65535


def to_srgb(image: Image.Image, factor: int) -> Image.Image:
    """Over white, and `factor` times smaller. A large picture goes band by band, so that it is never copied whole."""
    profile = _profile(image.info.get("icc_profile"))
    space = {"CMYK": "CMYK", "GRAY": "L"}.get(profile.profile.xcolor_space.strip(), "RGB") if profile else "RGB"
    if space != "RGB" and (space == "CMYK") != (image.mode == "CMYK"):  # a profile of other inks than the picture's
        profile, space = None, "RGB"
    if image.mode.startswith(("I", "F")):
        image = picture_from(np.asarray(image)[..., None])
    if image.mode == space and not image.has_transparency_data:
        plain = image.reduce(factor) if factor > 1 else image
    else:
        plain = Image.new(space, (-(-image.width // factor), -(-image.height // factor)))
        for top, band in _bands(image, factor):
            plain.paste(_opaque(band).convert(space).reduce(factor), (0, top // factor))
    if profile:
        with suppress(ImageCms.PyCMSError):
            plain = ImageCms.profileToProfile(plain, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or plain
    return plain if plain.mode == "RGB" else plain.convert("RGB")


def picture_from(colours: NDArray[Any], alpha: NDArray[Any] | None = None, bits: int = 16) -> Image.Image:
    """An 8-bit picture of (height, width, 1 or 3) values that are stored in so many `bits`.

    Pillow's own conversion would clip deep pixels to white or black.
    """
    white = 2**bits - 1 if bits < 16 else _white_of(colours)
    bands = [_as_8_bit(colours[..., band], white) for band in range(colours.shape[2])]
    if alpha is not None:  # which may fill all 16 bits where the colours do not
        bands.append(_as_8_bit(alpha, max(white, float(alpha.max()))))
    return Image.merge(("L", "LA", "RGB", "RGBA")[len(bands) - 1], bands)


def _white_of(values: NDArray[Any]) -> float:
    """Cameras put 10, 12 or 14 bits in a 16-bit file without saying so. The brightest value tells which."""
    lowest, peak = (float(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax))  # which skip NaN
    white = 1 if values.dtype.kind == "f" else _WHITE_16_BIT
    if values.dtype.kind != "f" and peak > 255:
        if lowest >= 0 and (narrow := _white_of_10_or_12_bits(values, peak)):
            return narrow
        # A dark 16-bit photo looks much like a 14-bit one, so that needs highlights. Widening 8 bits multiplies by 257.
        if 0.9 * _WHITE_14_BIT < peak <= _WHITE_14_BIT and peak % 257:
            white = _WHITE_14_BIT
    if lowest < -white / 4 or (peak and not white / 16 <= peak <= 2 * white):  # surely on some other scale
        reach = lowest if lowest < -white / 4 else peak
        raise ValueError(f"its values reach {reach:g}, and white is {white}; rescale it or save it as 8-bit")
    return white


def _white_of_10_or_12_bits(values: NDArray[Any], peak: float) -> int | None:
    """A few hot pixels may exceed it, provided that they are not all there is to see."""
    strays = values.size * STRAY_SHARE
    for white in (1023, 4095):
        if peak <= white:
            return white
        if np.count_nonzero(values > white) <= strays:
            return white if np.count_nonzero(values > 255) > strays else None
    return None


def _as_8_bit(values: NDArray[Any], white: float) -> Image.Image:
    narrow, rows = np.empty(values.shape, np.uint8), max(_BAND_PIXELS // values.shape[1], 1)
    for top in range(0, len(values), rows):
        scaled = np.multiply(values[top : top + rows], 255 / white, dtype=np.float32)
        narrow[top : top + rows] = np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled).round(out=scaled)
    return Image.fromarray(narrow)


def _profile(content: bytes | None) -> ImageCms.ImageCmsProfile | None:
    """None for sRGB, which needs no work, and for a damaged one, which browsers ignore too."""
    with suppress(OSError, TypeError, ValueError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(content or b""))
        return None if (profile.profile.profile_description or "").startswith("sRGB IEC61966") else profile
    return None


def _bands(image: Image.Image, factor: int) -> Iterator[tuple[int, Image.Image]]:
    rows = factor * max(_BAND_PIXELS // (factor * image.width), 1)
    return (
        (top, image.crop((0, top, image.width, min(top + rows, image.height)))) for top in range(0, image.height, rows)
    )


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB") if image.mode == "LAB" else image
