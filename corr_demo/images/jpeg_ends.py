"""A JPEG that lacks its end marker may be whole, as Samsung's panoramas are, or cut short."""

import io
import re
from contextlib import suppress

from PIL import Image

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _FRAMES = 0xDA, (0xC0, 0xC1, 0xC2)
_COEFFICIENTS = 64  # in each 8×8 block of a colour component
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # any such marker ends a scan
_FILLINGS = (bytes(range(255)), bytes(reversed(range(255))))
_UNDECODED = 128  # the grey that the decoder leaves where it had no data


def whole_without_end_marker(content: bytes, least_side: int) -> Image.Image | None:
    """Decode a JPEG that lacks its end marker, or return None if it is really cut short.

    It is decoded twice, with different bytes appended. If it is whole, those bytes change no pixel.
    """
    if content.startswith(_START):
        with suppress(IndexError, OSError, SyntaxError):
            scans = _up_to_the_last_scan(content)
            if scans.endswith(bytes(2)):  # a copy that was cut short may end in zeros, but a single one is data
                scans = scans.rstrip(b"\0")
            first, second = (decode_jpeg(scans + filling + _END, least_side) for filling in _FILLINGS)
            corner = first.crop((first.width - 1, first.height - 1, *first.size)).tobytes()
            if first.tobytes() == second.tobytes() and set(corner) != {_UNDECODED}:
                return first
    return None


def _up_to_the_last_scan(content: bytes) -> bytes:
    """Return the content up to the end of its last scan. Raise IndexError if the file ends before that scan starts."""
    at, unfinished = len(_START), 0
    while True:
        kind, end = content[at + 1], at + 2 + int.from_bytes(content[at + 2 : at + 4], "big")
        header, at = content[at + 4 : end], end
        if kind in _FRAMES:
            unfinished = header[5] * _COEFFICIENTS
        elif kind == _SCAN:
            at = marker.start() if (marker := _MARKER.search(content, at)) else len(content)
            components, first, last, lowest_bit = header[0], header[-3], header[-2], header[-1] & 0xF
            if lowest_bit == 0:  # a progressive JPEG sends the upper bits in earlier scans
                unfinished -= components * (last - first + 1)
            if unfinished <= 0:
                return content[:at]


def decode_jpeg(content: bytes, least_side: int) -> Image.Image:
    """Decode a JPEG at the smallest scale at which its sides are still at least `least_side`."""
    image = Image.open(io.BytesIO(content), formats=["JPEG"])
    image.draft(None, (least_side, least_side))
    image.load()
    return image
