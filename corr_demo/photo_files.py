"""Reading a photo's file, or saying what is wrong with it before that costs much."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import PREFIXES as TIFF_PREFIXES
from pillow_heif import register_heif_opener

from corr_demo.colours import as_8_bit, check_scale
from corr_demo.errors import first_line

MOST_BYTES, MOST_PIXELS = 100 << 20, 210_000_000  # a 200-megapixel phone fits
_TOO_MANY_PIXELS = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"
_DAMAGED = "the file is cut short or damaged ({})"
_UNSAFE_FORMATS = {"EPS", "IPTC", "WMF"}  # programs for Ghostscript or Windows to run, or a wrapper for any format
_SIGNED_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "GIF")  # whose first bytes leave no doubt
_FLOAT = 3  # TIFF's sample format
_MOST_FLOAT_PIXELS = 50_000_000  # each takes 12 bytes, in several copies

register_heif_opener()
Image.preinit()  # so that the common formats are tried first
Image.init()
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)


@contextmanager
def opened(file: IO[bytes]) -> Iterator[Image.Image]:
    """Its picture, whatever its name, with the pixels still unread where the format allows. Raises ValueError."""
    if (size := file.seek(0, io.SEEK_END)) > MOST_BYTES:
        raise ValueError(f"its {size / (1 << 20):.1f} MB are over the limit of {MOST_BYTES >> 20} MB")
    file.seek(0)
    start = file.read(1024)
    try:
        image: Image.Image = Image.open(file, formats=[each for each in Image.ID if each not in _UNSAFE_FORMATS])
    except UnidentifiedImageError:
        if not (floats := _float_colour_tiff(file) if start[:4] in TIFF_PREFIXES else None):
            raise ValueError(_what_it_is(start)) from None
        image = floats
    except Image.DecompressionBombError:
        raise ValueError(_TOO_MANY_PIXELS) from None
    except OSError as error:
        raise ValueError(_DAMAGED.format(first_line(error))) from error
    with image:
        if image.width * image.height > MOST_PIXELS:
            raise ValueError(_TOO_MANY_PIXELS)
        yield image


def read_pixels(image: Image.Image) -> None:
    try:
        image.load()
    except MemoryError:
        raise ValueError("there is too little memory for its pixels") from None
    except Exception as error:  # Pillow's plug-ins meet a damaged file with errors of every kind
        raise ValueError(_DAMAGED.format(first_line(error))) from error


def _what_it_is(start: bytes) -> str:
    if not start:
        return "the file is empty"
    if b"<svg" in start:
        return "it is an SVG drawing; export it as PNG"
    for name in _SIGNED_FORMATS:
        if (accepts := Image.OPEN.get(name, (None, None))[1]) and accepts(start[:16]):
            return f"this {name} file is cut short, damaged or of an unusual kind"
    return "not a photo in a known format"


def _float_colour_tiff(file: IO[bytes]) -> Image.Image | None:
    """Pillow reads floats only in grey."""
    tags, names = Image.Exif(), ExifTags.Base
    file.seek(0)
    tags.load_from_fp(file)
    if _FLOAT not in np.atleast_1d(tags.get(names.SampleFormat, 1)):
        return None
    if tags.get(names.ImageWidth, 0) * tags.get(names.ImageLength, 0) > _MOST_FLOAT_PIXELS:
        raise ValueError(f"it has more than the limit of {_MOST_FLOAT_PIXELS // 10**6} megapixels for float colour")

    import cv2  # only here, since it would slow every start

    file.seek(0)
    try:
        values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)  # and turns it upright
    except cv2.error:
        return None
    if values is None:
        return None
    check_scale(values.max(), is_float=True)
    image = as_8_bit(values[..., [2, 1, 0, 3][: values.shape[2]]] if values.ndim == 3 else values)
    image.info["icc_profile"] = tags.get(names.InterColorProfile)
    return image
