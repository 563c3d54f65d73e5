"""Read a photo's file, or say what is wrong with it before much time or memory is spent."""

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
_MOST_DEEP_BYTES = 600_000_000  # for pixels held at their full bit depth; 50 megapixels of float RGB fit
_DECODING_HUGE, _HUGE_PIXELS = Lock(), 50_000_000  # huge pictures are decoded one at a time, to save memory
_TOO_MANY_PIXELS = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"
_DAMAGED = "the file is cut short or damaged ({})"
_UNSAFE_FORMATS = {"EPS", "IPTC", "WMF"}  # EPS and WMF are programs, and IPTC can wrap any format
_SIGNED_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "GIF")  # their first bytes identify them
_RAW = "a camera's RAW file"
_UNSUPPORTED_FORMATS = {
    "a DICOM file": rb".{128}DICM",
    "a JPEG XL file": rb"\xff\x0a|....JXL ",
    "a JPEG XR file": rb"II\xbc",
    "an OpenEXR file": rb"v/1\x01",
    _RAW: rb"II\*\0....CR|....ftypcrx|II....HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM",
    "a PDF document": rb"%PDF-",
    "a video": rb"....ftyp(isom|mp4|qt|M4V|3gp)|RIFF....AVI |\x1aE\xdf\xa3",
    "an SVG drawing": rb"[^\0]*<svg",
}
_PNG_BIT_DEPTH = 24  # the offset of the byte that gives a PNG's bit depth
_DARK = 64  # out of 255; a 14-bit photo that is read as 16-bit is never brighter

register_heif_opener()
Image.preinit()  # so that the common formats are tried first
Image.init()
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)
# An editor's history often exceeds Pillow's 1 MB limit for one text chunk. The limit for all chunks still applies.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


@contextmanager
def read_picture(file: IO[bytes], least_side: int) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """Yield a file's picture and its stored size, detecting the format from the content. Raises ValueError.

    A large JPEG is decoded at 1/2, 1/4 or 1/8 scale, as long as its sides stay at least `least_side`. Only one huge
    picture is open at a time: others wait until the caller leaves the `with` block.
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
        raise ValueError(_why_unreadable(start)) from None
    except Image.DecompressionBombError:
        raise ValueError(_TOO_MANY_PIXELS) from None
    except OSError as error:
        raise ValueError(_DAMAGED.format(first_line(error))) from error


def _room_for(size: tuple[int, int], deep_bytes: int = 0) -> AbstractContextManager[object]:
    """Raise if a picture is too large to decode. Return a lock to hold while decoding it, if it is huge."""
    if math.prod(size) > MOST_PIXELS:
        raise ValueError(_TOO_MANY_PIXELS)
    if deep_bytes > _MOST_DEEP_BYTES:
        raise ValueError(f"its pixels unpack to more than the limit of {_MOST_DEEP_BYTES // 10**6} MB")
    return _DECODING_HUGE if max(math.prod(size), deep_bytes // 4) > _HUGE_PIXELS else nullcontext()


def _why_unreadable(start: bytes) -> str:
    """Explain why a file that starts with these bytes could not be opened."""
    if not start:
        return "the file is empty"
    if name := _unsupported_format(start):
        return _unsupported_message(name)
    if name := _signed_format(start):
        return f"this {name} file is cut short, damaged or of an unusual kind"
    return "not a photo in a known format"


def is_a_picture(start: bytes) -> bool:
    """Return whether these first bytes belong to a format that corr-demo can read, or can at least name."""
    return bool(_signed_format(start) or _unsupported_format(start) or start.startswith(b"BM"))


def _unsupported_format(start: bytes) -> str | None:
    return next(
        (name for name, signature in _UNSUPPORTED_FORMATS.items() if re.match(signature, start, re.DOTALL)), None
    )


def _signed_format(start: bytes) -> str | None:
    tests = {name: Image.OPEN.get(name, (None, None))[1] for name in _SIGNED_FORMATS}
    return next((name for name, accepts in tests.items() if accepts and accepts(start[:16])), None)


def _unsupported_message(name: str) -> str:
    return f"it is {name}, which corr-demo does not read; export it as PNG or JPEG"


def _scientific_tiff(file: IO[bytes], start: bytes) -> Image.Image | None:
    """Read a TIFF with tifffile if Pillow would refuse or misread it. Return None to leave it to Pillow."""
    from corr_demo.images import tiff  # imported late, to keep start-up fast

    pages = tiff.first_pages(file)
    if _unsupported_format(start) == _RAW or any(map(tiff.is_raw, pages)):
        raise ValueError(_unsupported_message(_RAW))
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
    """Decode a 16-bit colour PNG in full. Pillow keeps only the high byte, which loses most of a 12-bit photo."""
    from imagecodecs import png_decode  # imported late, to keep start-up fast

    _room_for(image.size, 2 * len(image.mode) * math.prod(image.size))
    file.seek(0)
    samples = png_decode(file.read())
    has_alpha = samples.shape[2] in (2, 4)
    picture = picture_from(samples[..., :-1], samples[..., -1]) if has_alpha else picture_from(samples)
    picture.info = image.info
    return picture
