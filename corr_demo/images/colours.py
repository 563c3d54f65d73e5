"""Convert any kind of pixels to the sRGB that a person would see."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

_STRIP_PIXELS = 1 << 23
STRAY_SHARE = 1e-4  # the share of a photo's values that may be a sensor's hot pixels
_WHITE_14_BIT, _WHITE_16_BIT = 16383, 65535


def to_srgb(image: Image.Image, factor: int) -> Image.Image:
    """Convert an image to sRGB on a white background, and shrink it by `factor`.

    A large image is converted in strips, so that it is never copied whole.
    """
    profile = _profile(image.info.get("icc_profile"))
    space = {"CMYK": "CMYK", "GRAY": "L"}.get(profile.profile.xcolor_space.strip(), "RGB") if profile else "RGB"
    if space != "RGB" and (space == "CMYK") != (image.mode == "CMYK"):  # the profile does not fit the image's mode
        profile, space = None, "RGB"
    if image.mode.startswith(("I", "F")):
        image = picture_from(np.asarray(image)[..., None])
    if image.mode == space and not image.has_transparency_data:
        plain = image.reduce(factor) if factor > 1 else image
    else:
        plain = Image.new(space, (-(-image.width // factor), -(-image.height // factor)))
        for top, strip in _strips(image, factor):
            plain.paste(_opaque(strip).convert(space).reduce(factor), (0, top // factor))
    if profile:
        with suppress(ImageCms.PyCMSError):
            plain = ImageCms.profileToProfile(plain, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or plain
    return plain if plain.mode == "RGB" else plain.convert("RGB")


def picture_from(colours: NDArray[Any], alpha: NDArray[Any] | None = None, bits: int = 16) -> Image.Image:
    """Make an 8-bit picture from (height, width, 1 or 3) values with a depth of `bits`.

    Pillow's own conversion would clip values of more than 8 bits to white or black.
    """
    white = 2**bits - 1 if bits < 16 else _white_of(colours)
    bands = [_as_8_bit(colours[..., band], white) for band in range(colours.shape[2])]
    if alpha is not None:  # alpha may use all 16 bits even if the colours do not
        bands.append(_as_8_bit(alpha, max(white, float(alpha.max()))))
    return Image.merge(("L", "LA", "RGB", "RGBA")[len(bands) - 1], bands)


def _white_of(values: NDArray[Any]) -> float:
    """Guess the value of white from the brightest value, since cameras put 10, 12 or 14 bits in 16-bit files."""
    lowest, peak = (float(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax))  # these skip NaN
    white = 1 if values.dtype.kind == "f" else _WHITE_16_BIT
    if values.dtype.kind != "f" and peak > 255:
        if lowest >= 0 and (narrow := _white_of_10_or_12_bits(values, peak)):
            return narrow
        # A dark 16-bit photo looks much like a 14-bit one, so assume 14 bits only if the peak is near their limit.
        # A peak that is a multiple of 257 comes from 8 bits that were widened to 16.
        if 0.9 * _WHITE_14_BIT < peak <= _WHITE_14_BIT and peak % 257:
            white = _WHITE_14_BIT
    if lowest < -white / 4 or (peak and not white / 16 <= peak <= 2 * white):  # the values are on another scale
        reach = lowest if lowest < -white / 4 else peak
        raise ValueError(f"its values reach {reach:g}, and white is {white}; rescale it or save it as 8-bit")
    return white


def _white_of_10_or_12_bits(values: NDArray[Any], peak: float) -> int | None:
    """Return the value of white if the values fit in 10 or 12 bits, ignoring a few hot pixels, and otherwise None."""
    strays = values.size * STRAY_SHARE
    for white in (1023, 4095):
        if peak <= white:
            return white
        if np.count_nonzero(values > white) <= strays:
            return white if np.count_nonzero(values > 255) > strays else None
    return None


def _as_8_bit(values: NDArray[Any], white: float) -> Image.Image:
    narrow, rows = np.empty(values.shape, np.uint8), max(_STRIP_PIXELS // values.shape[1], 1)
    for top in range(0, len(values), rows):
        scaled = np.multiply(values[top : top + rows], 255 / white, dtype=np.float32)
        narrow[top : top + rows] = np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled).round(out=scaled)
    return Image.fromarray(narrow)


def _profile(content: bytes | None) -> ImageCms.ImageCmsProfile | None:
    """Parse an ICC profile. Return None if it is sRGB, which needs no conversion, or damaged, which browsers ignore."""
    with suppress(OSError, TypeError, ValueError):
        profile = ImageCms.ImageCmsProfile(io.BytesIO(content or b""))
        return None if (profile.profile.profile_description or "").startswith("sRGB IEC61966") else profile
    return None


def _strips(image: Image.Image, factor: int) -> Iterator[tuple[int, Image.Image]]:
    rows = factor * max(_STRIP_PIXELS // (factor * image.width), 1)
    return (
        (top, image.crop((0, top, image.width, min(top + rows, image.height)))) for top in range(0, image.height, rows)
    )


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB") if image.mode == "LAB" else image
