"""Recipes, which fix what a gallery stores, and settings, which any query may change."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from corr_demo.errors import CorrDemoError

_OPTIONS = {"emd_weights": ("cc", "uniform"), "emd_pairs": ("top", "all"), "ties": ("order", "rank")}


@dataclass(frozen=True)
class Settings:
    """How candidates are ranked and how they vote. The defaults are the paper's."""

    n: int = 50  # candidates to re-rank
    k: int = 20  # best-ranked candidates that vote
    threshold: float = 0.55  # T: the importance under which CHM ignores a query cell
    boxes: int = 5  # patch pairs that are scored and drawn
    emd_weights: str = "cc"  # EMD's marginals: "cc" or "uniform"
    emd_pairs: str = "top"  # which pairs EMD's score sums: "top" (the boxes) or "all"
    ties: str = "order"  # a tied vote goes to the first class in folder "order", or to the voter of best "rank"

    def __post_init__(self) -> None:
        for name in ("n", "k", "boxes"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 1:
                raise CorrDemoError(f"{name} must be a whole number of at least 1, not {value!r}")
            object.__setattr__(self, name, int(value))  # NumPy's numbers are not JSON
        if self.k > self.n:
            raise CorrDemoError(f"k ({self.k}) cannot exceed n ({self.n}), since only candidates vote; set n as well")
        threshold: object = self.threshold
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise CorrDemoError(f"The threshold must be a number from 0 to 1, not {threshold!r}")
        object.__setattr__(self, "threshold", float(threshold))
        for name, options in _OPTIONS.items():
            if getattr(self, name) not in options:
                raise CorrDemoError(f"{name} must be {' or '.join(options)}, not {getattr(self, name)!r}")

    def replace(self, **changes: Any) -> "Settings":
        """A copy with some fields changed. None leaves a field as it is."""
        return dataclasses.replace(self, **{name: value for name, value in changes.items() if value is not None})

    def check_fits(self, photos: int, cells: int) -> None:
        if self.n > photos:
            raise CorrDemoError(f"n ({self.n}) cannot exceed the gallery's {photos} photos")
        if self.boxes > cells:
            raise CorrDemoError(f"boxes ({self.boxes}) cannot exceed a photo's {cells} cells")


@dataclass(frozen=True)
class Recipe:
    name: str
    backbone: str  # a timm model
    short_side: int  # pixels, before the centre crop
    crop: int
    grid: int  # cells a side
    settings: Settings


PAPER = Recipe("paper", "resnet50.tv_in1k", short_side=256, crop=224, grid=7, settings=Settings())
RECIPES = {PAPER.name: PAPER}
