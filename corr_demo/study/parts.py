"""The same-part rate: how often two paired boxes hold the same annotated part of a bird."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from corr_demo.explanation import Explanation
from corr_demo.framing import Box
from corr_demo.study.keypoints import CUB_OTHER_SIDE, AnnotatedPhoto

_SIDE = 1 / 8  # of the photo's short side, whatever the box's own size, so that large boxes buy nothing


def same_parts(result: Explanation, source: str, birds: Mapping[str, AnnotatedPhoto]) -> list[bool]:
    """For each drawn pair whose photos are annotated, whether one part lies in both boxes."""
    return [
        bool(
            np.any(
                _parts_in(pair.query_box, result.size, birds[source])
                & _parts_in(pair.neighbor_box, neighbor.size, birds[neighbor.source])
            )
        )
        for neighbor in result.neighbors
        if source in birds and neighbor.source in birds
        for pair in neighbor.pairs
    ]


def _parts_in(box: Box, size: tuple[int, int], bird: AnnotatedPhoto) -> NDArray[np.bool_]:
    """Left and right count as one part."""
    inside = np.abs(bird.points - np.reshape(box, (2, 2)).mean(0)).max(1) <= _SIDE * min(size) / 2
    return inside | inside[CUB_OTHER_SIDE]
