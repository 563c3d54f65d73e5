"""Any kind of pixels as the sRGB that a person would see."""

import io
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

_BAND_PIXELS = 1 << 23


def to_srgb(image: Image.Image, factor: int) -> Image.Image:
    """Over white, and `factor` times smaller. A large picture goes band by band, so that it is never copied whole."""
    profile = _profile(image.info.get("icc_profile"))
    space = {"CMYK": "CMYK", "GRAY": "L"}.get(profile.profile.xcolor_space.strip(), "RGB") if profile else "RGB"
    if space != "RGB" and (space == "CMYK") != (image.mode == "CMYK"):  # a profile of other inks than the picture's
        profile, space = None, "RGB"
    if image.mode.startswith(("I", "F")):
        check_scale(max(np.asarray(band).max() for _, band in _bands(image, 1)), is_float=image.mode == "F")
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


def check_scale(peak: float, *, is_float: bool) -> None:
    white = 1 if is_float else 65535
    if peak and not white / 16 <= peak <= 2 * white:  # surely on some other scale
        raise ValueError(f"its values reach {peak:g}, and white is {white}; rescale it or save it as 8-bit")


def as_8_bit(values: NDArray[np.generic]) -> Image.Image:
    """Pillow's own conversion would clip deep pixels to white or black."""
    scaled = np.multiply(values, 255 if values.dtype.kind == "f" else 255 / 65535, dtype=np.float32)
    return Image.fromarray(scaled.round(out=scaled).clip(0, 255, out=scaled).astype(np.uint8))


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
    if image.mode.startswith(("I", "F")):
        return as_8_bit(np.asarray(image))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB") if image.mode == "LAB" else image
