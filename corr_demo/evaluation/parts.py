"""The same-part rate: how often two paired boxes hold the same annotated part of a bird."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from corr_demo.datasets.keypoints import CUB_OTHER_SIDE, AnnotatedPhoto
from corr_demo.images.framing import Box
from corr_demo.results import Explanation

_SIDE = 1 / 8  # every box counts as this share of the photo's short side, so that large ones have no advantage


def same_parts(result: Explanation, source: str, birds: Mapping[str, AnnotatedPhoto]) -> list[bool]:
    """Return whether both boxes hold the same part, for each drawn pair whose two photos are annotated."""
    same: list[bool] = []
    for neighbor in result.neighbors:
        if neighbor.pairs and source in birds and neighbor.source in birds:
            ours = _parts_in([pair.query_box for pair in neighbor.pairs], result.size, birds[source])
            theirs = _parts_in([pair.neighbor_box for pair in neighbor.pairs], neighbor.size, birds[neighbor.source])
            same += np.any(ours & theirs, axis=1).tolist()
    return same


def _parts_in(boxes: list[Box], size: tuple[int, int], bird: AnnotatedPhoto) -> NDArray[np.bool_]:
    """Return which parts lie in which boxes, with shape (boxes, parts). Left and right count as the same part."""
    inside = np.abs(bird.points - np.reshape(boxes, (-1, 2, 1, 2)).mean(1)).max(2) <= _SIDE * min(size) / 2
    return inside | inside[:, CUB_OTHER_SIDE]
