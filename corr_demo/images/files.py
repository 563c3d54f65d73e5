"""Reading a photo's file, or saying what is wrong with it before that costs much."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import Lock
from typing import IO

import numpy as np
from PIL import Image, PngImagePlugin, UnidentifiedImageError
from PIL.TiffImagePlugin import PREFIXES as TIFF_PREFIXES
from pillow_heif import register_heif_opener

from corr_demo.errors import first_line
from corr_demo.images.colours import STRAY_SHARE, picture_from
from corr_demo.images.jpeg_ends import whole_without_end_marker

MOST_BYTES, MOST_PIXELS = 100 << 20, 210_000_000  # a 200-megapixel phone fits
_MOST_DEEP_BYTES = 600_000_000  # of pixels that are held at their full depth, which is 50 megapixels of float colour
_DECODING_HUGE, _HUGE_PIXELS = Lock(), 50_000_000  # one at a time, however many cores a build has
_TOO_MANY_PIXELS = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"
_DAMAGED = "the file is cut short or damaged ({})"
_UNSAFE_FORMATS = {"EPS", "IPTC", "WMF"}  # programs for Ghostscript or Windows to run, or a wrapper for any format
_SIGNED_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "GIF")  # whose first bytes leave no doubt
_RAW = "a camera's RAW file"
_UNREAD_FORMATS = {
    "a DICOM file": rb".{128}DICM",
    "a JPEG XL file": rb"\xff\x0a|....JXL ",
    "a JPEG XR file": rb"II\xbc",
    "an OpenEXR file": rb"v/1\x01",
    _RAW: rb"II\*\0....CR|....ftypcrx|II....HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM",
    "a PDF document": rb"%PDF-",
    "a video": rb"....ftyp(isom|mp4|qt|M4V|3gp)|RIFF....AVI |\x1aE\xdf\xa3",
    "an SVG drawing": rb"[^\0]*<svg",
}
_PNG_BIT_DEPTH = 24  # its place in the file
_DARK = 64  # of 255: the brightest that 14 bits can look when they are taken for 16

register_heif_opener()
Image.preinit()  # so that the common formats are tried first
Image.init()
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)
# An editor's history often exceeds Pillow's 1 MB for one note. Its limit for all notes together stays.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


@contextmanager
def read_picture(file: IO[bytes], least_side: int) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """The file's picture, whatever its name, and the size at which it is stored. Raises ValueError.

    A large JPEG comes at 1/2, 1/4 or 1/8 scale, as long as its sides are still `least_side`. Another huge picture
    waits until the caller has done with this one.
    """
    if (length := file.seek(0, io.SEEK_END)) > MOST_BYTES:
        raise ValueError(f"its {length / (1 << 20):.1f} MB are over the limit of {MOST_BYTES >> 20} MB")
    file.seek(0)
    start = file.read(1024)
    if start[:4] in TIFF_PREFIXES and (scientific := _scientific_tiff(file, start)):
        yield scientific, scientific.size
        return
    image = _open(file, start)
    size = image.size
    image.draft(None, (least_side, least_side))
    with _room_for(size):
        try:
            read_pixels(image)
        except ValueError:
            file.seek(0)
            if not (mended := whole_without_end_marker(file.read(), least_side)):
                raise
            image = mended
        is_deep_colour = image.format == "PNG" and start[_PNG_BIT_DEPTH] == 16 and image.mode.startswith("RGB")
        if is_deep_colour and _is_dark(image):
            image = _dark_png(file, image)
        yield image, size


def read_pixels(image: Image.Image) -> None:
    try:
        image.load()
    except MemoryError:
        raise ValueError("there is too little memory for its pixels") from None
    except Exception as error:  # Pillow's plug-ins meet a damaged file with errors of every kind
        raise ValueError(_DAMAGED.format(first_line(error))) from error


def _open(file: IO[bytes], start: bytes) -> Image.Image:
    try:
        return Image.open(file, formats=[each for each in Image.ID if each not in _UNSAFE_FORMATS])
    except UnidentifiedImageError:
        raise ValueError(_what_it_is(start)) from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_MANY_PIXELS) from None
    except OSError as error:
        raise ValueError(_DAMAGED.format(first_line(error))) from error


def _room_for(size: tuple[int, int], deep_bytes: int = 0) -> AbstractContextManager[object]:
    if math.prod(size) > MOST_PIXELS:
        raise ValueError(_TOO_MANY_PIXELS)
    if deep_bytes > _MOST_DEEP_BYTES:
        raise ValueError(f"its pixels unpack to more than the limit of {_MOST_DEEP_BYTES // 10**6} MB")
    return _DECODING_HUGE if max(math.prod(size), deep_bytes // 4) > _HUGE_PIXELS else nullcontext()


def _what_it_is(start: bytes) -> str:
    if not start:
        return "the file is empty"
    if name := _unread_format(start):
        return _unread(name)
    if name := _signed_format(start):
        return f"this {name} file is cut short, damaged or of an unusual kind"
    return "not a photo in a known format"


def is_a_picture(start: bytes) -> bool:
    """Whether a file starts as one, in a format that is read or at least named."""
    return bool(_signed_format(start) or _unread_format(start) or start.startswith(b"BM"))


def _unread_format(start: bytes) -> str | None:
    return next((name for name, signature in _UNREAD_FORMATS.items() if re.match(signature, start, re.DOTALL)), None)


def _signed_format(start: bytes) -> str | None:
    tests = {name: Image.OPEN.get(name, (None, None))[1] for name in _SIGNED_FORMATS}
    return next((name for name, accepts in tests.items() if accepts and accepts(start[:16])), None)


def _unread(name: str) -> str:
    return f"it is {name}, which corr-demo does not read; export it as PNG or JPEG"


def _scientific_tiff(file: IO[bytes], start: bytes) -> Image.Image | None:
    """None for a TIFF that Pillow reads correctly."""
    from corr_demo.images import tiff  # only here, since it would slow every start

    pages = tiff.first_pages(file)
    if _unread_format(start) == _RAW or any(map(tiff.is_raw, pages)):
        raise ValueError(_unread(_RAW))
    if not (page := tiff.page_beyond_pillow(pages)):
        return None
    with _room_for((page.imagewidth, page.imagelength), tiff.unpacked_bytes(page)):
        try:
            samples = tiff.read_samples(page)
        except Exception as error:  # each codec has errors of its own
            raise ValueError(_DAMAGED.format(first_line(error))) from error
        return tiff.as_picture(samples, page)


def _is_dark(image: Image.Image) -> bool:
    counts = np.reshape(image.histogram(), (-1, 256))[:3]
    return bool(counts[:, _DARK:].sum() <= STRAY_SHARE * counts.sum())


def _dark_png(file: IO[bytes], image: Image.Image) -> Image.Image:
    """Pillow keeps only the upper byte of 16-bit colour, and a 12-bit photo lies mostly in the lower one."""
    from imagecodecs import png_decode  # only here, since it would slow every start

    _room_for(image.size, 2 * len(image.mode) * math.prod(image.size))
    file.seek(0)
    samples = png_decode(file.read())
    has_alpha = samples.shape[2] in (2, 4)
    picture = picture_from(samples[..., :-1], samples[..., -1]) if has_alpha else picture_from(samples)
    picture.info = image.info
    return picture
