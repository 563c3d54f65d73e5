"""The sliders that set N, k, T and the number of boxes. They take no typed value, so none can be out of range."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from corr_demo.classify.settings import Settings
from corr_demo.explainer import Explainer

_MOST_CANDIDATES, _MOST_BOXES = 200, 10  # so that one visitor cannot keep the server busy for long


class Slider(NamedTuple):
    name: str  # of its setting
    label: str
    words: str
    usual: float
    lowest: float
    highest: float
    step: float = 1


def sliders_for(explainer: Explainer) -> list[Slider]:
    usual = explainer.settings
    most = max(min(_MOST_CANDIDATES, len(explainer.gallery)), usual.n)
    return [
        Slider("n", "N, candidates", "Nearest photos to re-rank", usual.n, 1, most),
        Slider("k", "k, voters", "Best ones that vote; at most N", usual.k, 1, most),
        Slider("threshold", "T, threshold", "CHM skips less important cells", usual.threshold, 0, 1, 0.05),
        Slider("boxes", "Boxes", "Most patch pairs to score and draw", usual.boxes, 1, _MOST_BOXES),
    ]


def chosen_settings(usual: Settings, sliders: Sequence[Slider], values: Mapping[str, Any]) -> Settings:
    """Apply the sliders that were moved. A value that is beyond its slider stops at the end."""
    moved = (each for each in sliders if values[each.name] is not None)
    chosen: dict[str, Any] = vars(usual) | {
        each.name: min(max(values[each.name], each.lowest), each.highest) for each in moved
    }
    return Settings(**chosen | {"k": min(chosen["k"], chosen["n"])})
