"""Decoding: any photo becomes upright RGB pixels, and remembers how large it really is."""

import io
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from PIL import ExifTags, Image

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.images.colours import to_srgb
from corr_demo.images.files import read_picture, read_pixels

_UNPACKING = Lock()  # the files of an archive share one stream
DISPLAY_SIDE = 512
_SHARP_PIXELS, _SHARP_SIDE = 1 << 20, 4096
# By EXIF orientation. ImageOps.exif_transpose would also rewrite the other tags, and fails on a malformed one.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photo:
    """`image` may be a reduced copy; `size` is the (width, height) of the upright original."""

    image: Image.Image
    size: tuple[int, int]

    @classmethod
    def from_copy(cls, jpeg: bytes, size: tuple[int, int]) -> "Photo":
        return cls(Image.open(io.BytesIO(jpeg), formats=["JPEG"]), size)

    def display_jpeg(self, side: int = DISPLAY_SIDE) -> bytes:
        """A small copy for showing."""
        small = self.image.copy()
        small.thumbnail((side, side))
        return _bare_jpeg(small, quality=85)

    def sharp_jpeg(self) -> bytes:
        """A copy of up to a megapixel, good enough for a close look at a part of it."""
        return _bare_jpeg(self.image.reduce(_excess(self.image.size)), quality=92)


def _excess(size: tuple[int, int]) -> int:
    """How many times as wide as its sharp copy a picture is."""
    return math.ceil(max(math.sqrt(math.prod(size) / _SHARP_PIXELS), max(size) / _SHARP_SIDE))


def _bare_jpeg(copy: Image.Image, quality: int) -> bytes:
    """With none of the original's metadata."""
    copy.info.clear()
    stream = io.BytesIO()
    copy.save(stream, "JPEG", quality=quality)
    return stream.getvalue()


@dataclass(frozen=True, eq=False)
class PackedFile:
    """A file inside an archive or a data set."""

    place: str
    read_bytes: Callable[[], bytes]

    def __str__(self) -> str:
        return self.place

    def unpacked(self) -> io.BytesIO:
        with _UNPACKING:
            return io.BytesIO(self.read_bytes())


PhotoLike = str | os.PathLike[str] | PackedFile | Image.Image | Photo


def open_photo(photo: PhotoLike, name: str | None = None) -> Photo:
    """Decode a path or a PIL image. An error calls it `name`, or else by its path."""
    if isinstance(photo, Photo):
        return photo
    if not isinstance(photo, str | os.PathLike | PackedFile | Image.Image):
        raise CorrDemoError(f"A photo must be a path or a PIL image, not {type(photo).__name__}")
    try:
        if isinstance(photo, Image.Image):
            return _decode(photo, photo.size)
        with (
            photo.unpacked() if isinstance(photo, PackedFile) else Path(photo).open("rb") as file,
            read_picture(file, DISPLAY_SIDE) as (image, stored_size),
        ):
            return _decode(image, stored_size)
    except Exception as error:  # and a tag can be malformed in any way
        cause = first_line(error)
        name = name or ("the image" if isinstance(photo, Image.Image) else str(photo))
        raise CorrDemoError(f"Cannot read {name}: {cause}") from error


def photo_or_problem(photo: PhotoLike) -> Photo | CorrDemoError:
    try:
        return open_photo(photo)
    except CorrDemoError as error:
        return error


def detached(photo: PhotoLike) -> PhotoLike:
    """A PIL image as it is now, since an iterator over frames changes the one image that it keeps giving."""
    if isinstance(photo, Image.Image) and isinstance(decoded := photo_or_problem(photo), Photo):
        return Photo(decoded.image.copy(), decoded.size)
    return photo


def _decode(image: Image.Image, stored_size: tuple[int, int]) -> Photo:
    if 0 in stored_size:
        raise ValueError("it has no pixels")
    read_pixels(image)  # first, since Pillow turns a TIFF by itself and then drops the tag
    orientation = _orientation(image)
    excess = min(_excess(image.size), min(image.size) // DISPLAY_SIDE)
    rgb = to_srgb(image, excess if excess > 2 else 1)  # reduced once, so that no later resize meets all the pixels
    if orientation not in _TURNS:
        return Photo(rgb, stored_size)
    width, height = stored_size
    return Photo(rgb.transpose(_TURNS[orientation]), (height, width) if orientation >= 5 else stored_size)


def _orientation(image: Image.Image) -> int:
    """Malformed EXIF turns nothing, as in a browser."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # it can be malformed in any way
        return 1
