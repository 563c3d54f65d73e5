"""Read the TIFF files of microscopes, scanners and satellites, which Pillow refuses or misreads."""

import logging
import math
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from corr_demo.images.colours import picture_from

_PAGES_SEARCHED = 4  # previews may come before the full picture
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # otherwise it warns about every odd tag


def first_pages(file: IO[bytes]) -> list[TiffPage]:
    """Return the first few pages, each followed by its sub-pages. A damaged file gives fewer, or none."""
    pages: list[TiffPage] = []
    file.seek(0)
    with suppress(Exception):  # Pillow will either read the file or say what is wrong
        for page in islice(TiffFile(file).pages, _PAGES_SEARCHED):
            pages.append(page := page.aspage())
            pages += (inner.aspage() for inner in islice(page.pages or (), _PAGES_SEARCHED))
    return pages


def is_raw(page: TiffPage) -> bool:
    return page.is_dng or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


def page_beyond_pillow(pages: list[TiffPage]) -> TiffPage | None:
    """Return the page with the full picture if Pillow would misread the file, and otherwise None."""
    page = next((each for each in pages if not each.is_reduced), None)
    if page is None or page is not pages[0]:  # Pillow would take the preview
        return page
    is_grey = page.photometric in _GREY
    has_bands = is_grey and page.samplesperpixel > 2
    is_unusual = np.max(page.bitspersample) > 8 or has_bands or page.compression > COMPRESSION.DEFLATE
    return page if is_unusual and (is_grey or page.photometric == PHOTOMETRIC.RGB) else None


def unpacked_bytes(page: TiffPage) -> int:
    """Return how many bytes decoding the page takes, allowing for a tile that claims to be larger than the picture."""
    return max(page.size, math.prod(page.chunks)) * (page.dtype.itemsize if page.dtype else 1)


def read_samples(page: TiffPage) -> NDArray[Any]:
    """Read a page as (height, width, bands), whether the file stores its bands interleaved or in planes."""
    ends = (offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise ValueError("some of its rows are missing")
    samples = page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, bands)
    return np.moveaxis(samples[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def as_picture(samples: NDArray[Any], page: TiffPage) -> Image.Image:
    """Convert the samples to an 8-bit picture that has the page's colour profile and orientation."""
    if page.photometric not in (*_GREY, PHOTOMETRIC.RGB) and not page.is_jfif:
        raise ValueError("it is neither grey nor RGB, and lies behind a preview; export it as PNG or JPEG")
    if page.nodata:  # maps mark the pixels outside their area with this value
        samples[samples == page.nodata] = 0
    extras = list(enumerate(page.extrasamples, samples.shape[2] - len(page.extrasamples)))
    band, kind = next(((band, kind) for band, kind in extras if kind in _ALPHA), (None, None))
    colours = samples[..., :band] if page.photometric in _GREY else samples[..., :3]
    if colours.shape[2] not in (1, 3):
        raise ValueError(f"it has {colours.shape[2]} bands and names no colours; export one band, or three as RGB")
    alpha = None if band is None else samples[..., band]
    picture = picture_from(colours, alpha, int(np.max(page.bitspersample)))
    if kind == EXTRASAMPLE.ASSOCALPHA:  # the colours are premultiplied by alpha
        picture = Image.merge(picture.mode[:-1] + "a", picture.split()).convert(picture.mode)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        bands = picture.split()
        count = colours.shape[2]
        picture = Image.merge(picture.mode, [*map(ImageOps.invert, bands[:count]), *bands[count:]])
    picture.info["icc_profile"] = page.iccprofile
    picture.getexif()[ExifTags.Base.Orientation] = page.tags.valueof("Orientation", 1)
    return picture
