"""Decode any photo to upright RGB pixels, and remember its original size."""

import io
import math
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from torch import Tensor

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.images.arrays import is_stack, picture_of_array
from corr_demo.images.colours import to_srgb
from corr_demo.images.files import MOST_BYTES, read_picture, read_pixels
from corr_demo.images.framing import Box, Point

_UNPACKING = Lock()  # the files of an archive share one stream
DISPLAY_SIDE = 512
_CAMERA_FORMATS = ("JPEG", "HEIF", "TIFF", "WEBP", "AVIF")  # a PNG would have to be decoded to find its tags
_SHARP_PIXELS, _SHARP_SIDE = 1 << 20, 4096
# How to undo each EXIF orientation. ImageOps.exif_transpose also rewrites the other tags, and fails on malformed ones.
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
    """A decoded photo. `image` may be a reduced copy; `size` is the (width, height) of the upright original."""

    image: Image.Image
    size: tuple[int, int]
    focus: Sequence[Point] = ()  # of a photo that is going into a gallery

    @classmethod
    def from_copy(cls, jpeg: bytes, size: tuple[int, int]) -> "Photo":
        return cls(Image.open(io.BytesIO(jpeg), formats=["JPEG"]), size)

    def scaled(self, box: Box) -> Box:
        """Convert a box from the original's pixels to those of `image`."""
        left, top, right, bottom = (np.multiply(box, self.image.size * 2) / (self.size * 2)).tolist()
        return left, top, right, bottom

    def crop(self, box: Box, shape: tuple[int, int], *, sharp: bool = False) -> NDArray[np.uint8]:
        """Resize a box to a (width, height). The `sharp` filter keeps more detail when it enlarges."""
        if sharp:
            return np.array(self.image.resize(shape, Image.Resampling.BICUBIC, self.scaled(box), reducing_gap=3))
        return np.array(self.image.resize(shape, Image.Resampling.BILINEAR, self.scaled(box)))

    def display_jpeg(self, side: int = DISPLAY_SIDE) -> bytes:
        """Return a small JPEG copy for display."""
        small = self.image.copy()
        small.thumbnail((side, side))
        return _bare_jpeg(small, quality=85)

    def sharp_jpeg(self) -> bytes:
        """Return a JPEG copy of up to a megapixel, which is sharp enough for a close look at a part of it."""
        return _bare_jpeg(self.image.reduce(_shrink_factor(self.image.size)), quality=92)


def _shrink_factor(size: tuple[int, int]) -> int:
    """Return the factor by which a picture must shrink to fit the limits of a sharp copy."""
    return math.ceil(max(math.sqrt(math.prod(size) / _SHARP_PIXELS), max(size) / _SHARP_SIDE))


def _bare_jpeg(copy: Image.Image, quality: int) -> bytes:
    """Encode a picture with none of the original's metadata."""
    copy.info.clear()
    stream = io.BytesIO()
    copy.save(stream, "JPEG", quality=quality)
    return stream.getvalue()


@dataclass(frozen=True, eq=False)
class PackedFile:
    """A file inside an archive or a data set, or in memory."""

    place: str
    read_bytes: Callable[[], bytes]
    size: tuple[int, int] | None = field(default=None, kw_only=True)  # the original's, if this is a display copy

    def __str__(self) -> str:
        return self.place

    def unpacked(self) -> io.BytesIO:
        with _UNPACKING:
            return io.BytesIO(self.read_bytes())


PhotoLike = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any] | Tensor | PackedFile | Photo
"""A path, a file's bytes, an open file, a PIL image, or an array or tensor of RGB, RGBA or grey pixels."""

_BYTES = bytes | bytearray | memoryview
_PIXELS = Image.Image | np.ndarray | Tensor


def open_photo(photo: PhotoLike, name: str | None = None) -> Photo:
    """Decode any kind of photo. An error calls it `name`, or else by its path."""
    if isinstance(photo, Photo):
        return photo
    if not is_photo(photo):
        raise CorrDemoError(
            "A photo must be a path, bytes, an open file, a PIL image, a NumPy array or a tensor, "
            f"not {type(photo).__name__}"
        )
    try:
        if isinstance(photo, _PIXELS):
            image = photo if isinstance(photo, Image.Image) else picture_of_array(photo)
            return _decode(image, image.size)
        with _opened(photo) as file, read_picture(file, DISPLAY_SIDE) as (image, stored_size):
            return _decode(image, (isinstance(photo, PackedFile) and photo.size) or stored_size)
    except Exception as error:  # a file and its tags can be malformed in any way
        raise CorrDemoError(f"Cannot read {name or _name_of(photo)}: {first_line(error)}") from error


def is_photo(value: object) -> bool:
    """Return whether the value is of a type that `open_photo` takes."""
    return isinstance(value, str | os.PathLike | _BYTES | _PIXELS | PackedFile | Photo) or hasattr(value, "read")


def each_photo(photos: Any) -> Iterable[Any]:
    """Return the photos in a collection. A single photo counts as a collection of one."""
    if isinstance(photos, np.ndarray | Tensor):
        return photos if is_stack(photos) else [photos]
    return photos if np.iterable(photos) and not is_photo(photos) else [photos]


def photo_or_problem(photo: PhotoLike, name: str | None = None) -> Photo | CorrDemoError:
    try:
        return open_photo(photo, name)
    except CorrDemoError as error:
        return error


def snapshot(photo: PhotoLike, name: str | None = None) -> Path | PackedFile | Photo:
    """Capture a photo as it is now, since an iterator may later close its file or reuse its pixels.

    An unreadable photo raises only when it is opened, as a path does.
    """
    if isinstance(photo, str | os.PathLike):
        return _path(photo)
    if isinstance(photo, PackedFile | Photo):
        return photo
    name = name or _name_of(photo)
    try:
        if isinstance(photo, _PIXELS) or not is_photo(photo):
            decoded = open_photo(photo, name)
            return Photo(decoded.image.copy(), decoded.size)
        return PackedFile(name, _opened(photo).getvalue)  # type: ignore[attr-defined]
    except (CorrDemoError, OSError, ValueError) as error:
        return PackedFile(name, partial(_fail, first_line(error.__cause__ or error)))


def capture_time(photo: Path | PackedFile | Photo) -> float | None:
    """Return when the camera says that it took a photo, in seconds by its own clock, or None if it does not say."""
    try:
        with _opened(photo) as file, Image.open(file, formats=_CAMERA_FORMATS) as image:
            written = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
            return (datetime.strptime(written[:19], "%Y:%m:%d %H:%M:%S") - datetime.min).total_seconds()
    except Exception:  # a file and its tags can be malformed in any way
        return None


def _fail(cause: str) -> bytes:
    raise OSError(cause)


def _path(photo: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(photo))  # noqa: PTH111  (Path.expanduser raises for a name such as ~1.jpg)


def _name_of(photo: object) -> str:
    return str(photo) if isinstance(photo, str | os.PathLike | PackedFile) else "the image"


def _opened(photo: Any) -> IO[bytes]:
    """Open the photo as a binary file at its start. A caller's own file is copied, so that it stays open."""
    if isinstance(photo, str | os.PathLike):
        return _path(photo).open("rb")
    if isinstance(photo, PackedFile):
        return photo.unpacked()
    if isinstance(photo, _BYTES):
        return io.BytesIO(photo)
    if isinstance(photo, io.TextIOBase):
        raise ValueError('its file is open for text; open it with "rb"')
    with suppress(AttributeError, OSError):  # a pipe or a download cannot seek
        photo.seek(0)
    return io.BytesIO(photo.read(MOST_BYTES + 1))


def _decode(image: Image.Image, stored_size: tuple[int, int]) -> Photo:
    if 0 in stored_size:
        raise ValueError("it has no pixels")
    read_pixels(image)  # this comes first, since Pillow rotates a TIFF while loading it and then drops the tag
    orientation = _orientation(image)
    factor = min(_shrink_factor(image.size), min(image.size) // DISPLAY_SIDE)
    rgb = to_srgb(image, factor if factor > 2 else 1)  # shrink it once here, so that later resizes are cheap
    if orientation not in _TURNS:
        return Photo(rgb, stored_size)
    width, height = stored_size
    return Photo(rgb.transpose(_TURNS[orientation]), (height, width) if orientation >= 5 else stored_size)


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation. Malformed EXIF counts as upright, as it does in a browser."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # it can be malformed in any way
        return 1
