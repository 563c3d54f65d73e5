"""Settings, which any query may change."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from corr_demo.errors import CorrDemoError

_OPTIONS = {"emd_weights": ("cc", "uniform"), "emd_pairs": ("top", "all"), "ties": ("order", "rank")}


@dataclass(frozen=True)
class Settings:
    """How candidates are ranked, and how they vote.

    The defaults are the paper's. A gallery has settings of its own, so start from `Explainer.settings`.

    Attributes:
        n: How many of the nearest gallery photos are candidates for re-ranking.
        k: How many of the best candidates vote.
        threshold: The importance, from 0 to 1, under which CHM ignores a cell of the query.
        boxes: The most pairs of cells that are scored and drawn.
        emd_weights: EMD's marginals: "cc" for the cells' importance, or "uniform".
        emd_pairs: The pairs that EMD's score sums: "top" for the boxes, or "all".
        ties: Who wins a tied vote: the first class in the gallery's "order", or the voter of best "rank".
        whole_photo: The share of an EMD or CHM score that is the cosine of the whole photos.
        evidence: How fast a class's boxes lose weight as their evidence falls behind another class's. At 0, only
            their matches count. The paper's recipe has no evidence.
    """

    n: int = 50
    k: int = 20
    threshold: float = 0.55
    boxes: int = 5
    emd_weights: str = "cc"
    emd_pairs: str = "top"
    ties: str = "order"
    whole_photo: float = 0.0
    evidence: float = 0.0

    def __post_init__(self) -> None:
        for name in ("n", "k", "boxes"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 1:
                raise CorrDemoError(f"{name} must be a whole number of at least 1, not {value!r}")
            object.__setattr__(self, name, int(value))  # NumPy's numbers are not JSON
        if self.k > self.n:
            raise CorrDemoError(f"k ({self.k}) cannot exceed n ({self.n}), since only candidates vote; set n as well")
        for name in ("threshold", "whole_photo", "evidence"):
            if not isinstance(value := getattr(self, name), Real) or not 0 <= float(value) <= 1:
                raise CorrDemoError(f"{name} must be a number from 0 to 1, not {value!r}")
            object.__setattr__(self, name, float(value))
        for name, options in _OPTIONS.items():
            if getattr(self, name) not in options:
                raise CorrDemoError(f"{name} must be {' or '.join(options)}, not {getattr(self, name)!r}")

    def replace(self, **changes: Any) -> "Settings":
        """Return a copy with the named fields changed. A value of None leaves its field as it is."""
        return dataclasses.replace(self, **given(**changes))

    def within(self, photos: int) -> "Settings":
        """Return settings that ask for no more candidates or voters than there are photos."""
        return self.replace(n=min(self.n, photos), k=min(self.k, photos))


def given(**options: Any) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}
