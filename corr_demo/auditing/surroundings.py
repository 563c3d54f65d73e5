"""Looks for a border or a background whose colour gives one class away."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

_WIDTHS = {"border": 0.04, "background": 0.2}  # of the band around a photo, as a share of each side
_SIDE = 50
_LEAST_SEPARATION = 0.95  # the chance that the band of one of the class's photos is nearer its usual colour
_LEAST_DIFFERENCE = 25  # out of 255, between the band and the rest; otherwise it is the subject's own colour
_NOTICEABLE = 5  # out of 255; a band must be nearer by this much to count as nearer
_RIM, _BAND, _INSIDE, _CENTRE = range(4)

Colours = NDArray[np.float64]


class Surrounding(NamedTuple):
    kind: str
    colour: Colours  # the class's
    usual_colour: Colours  # the other classes'
    has_it: list[bool]  # for each of the class's photos


def ring_colours(image: Image.Image) -> Colours:
    """Return the median colours of a photo's rim, of a band within that, of a band further in, and of its centre."""
    pixels = np.array(image.resize((_SIDE, _SIDE), Image.Resampling.BOX), float)
    steps = np.minimum(np.arange(_SIDE), np.arange(_SIDE)[::-1])
    depth = np.minimum.outer(steps, steps) / _SIDE
    rings = depth == 0, (depth >= 0.06) & (depth < 0.14), (depth >= 0.12) & (depth < 0.2), depth >= 0.35
    return np.stack([np.median(pixels[ring], axis=0) for ring in rings])


def find_surrounding(own: Colours, others: Colours) -> Surrounding | None:
    """Compare the `ring_colours` of a class's photos with those of other photos, (photos, 4, 3) each."""
    for kind, outer, inner in (("background", _BAND, _CENTRE), ("border", _RIM, _INSIDE)):
        colour = np.median(own[:, outer], axis=0)
        ours, theirs = (np.linalg.norm(each[:, outer] - colour, axis=1) for each in (own, others))
        stands_out = np.median(np.linalg.norm(own[:, outer] - own[:, inner], axis=1)) >= _LEAST_DIFFERENCE
        if stands_out and (ours[:, None] + _NOTICEABLE < theirs).mean() >= _LEAST_SEPARATION:
            has_it = (ours < np.median(theirs) / 2).tolist()
            return Surrounding(kind, colour, np.median(others[:, outer], axis=0), has_it)
    return None


def surrounded(image: Image.Image, kind: str, colour: Colours) -> Image.Image:
    """Paint over the band around a photo."""
    band = tuple(round(_WIDTHS[kind] * side) for side in image.size) * 2
    return ImageOps.expand(ImageOps.crop(image, band), band, tuple(colour.round().astype(int).tolist()))
