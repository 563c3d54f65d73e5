"""Recipes, which fix what a gallery stores, and settings, which any query may change."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from corr_demo.errors import CorrDemoError
from corr_demo.images.framing import Frame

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
    whole_photo: float = 0.0  # the share of an EMD or CHM score that is the whole photos' cosine

    def __post_init__(self) -> None:
        for name in ("n", "k", "boxes"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 1:
                raise CorrDemoError(f"{name} must be a whole number of at least 1, not {value!r}")
            object.__setattr__(self, name, int(value))  # NumPy's numbers are not JSON
        if self.k > self.n:
            raise CorrDemoError(f"k ({self.k}) cannot exceed n ({self.n}), since only candidates vote; set n as well")
        for name in ("threshold", "whole_photo"):
            if not isinstance(value := getattr(self, name), Real) or not 0 <= float(value) <= 1:
                raise CorrDemoError(f"{name} must be a number from 0 to 1, not {value!r}")
            object.__setattr__(self, name, float(value))
        for name, options in _OPTIONS.items():
            if getattr(self, name) not in options:
                raise CorrDemoError(f"{name} must be {' or '.join(options)}, not {getattr(self, name)!r}")

    def replace(self, **changes: Any) -> "Settings":
        """A copy with some fields changed. None leaves a field as it is."""
        return dataclasses.replace(self, **{name: value for name, value in changes.items() if value is not None})


@dataclass(frozen=True)
class Recipe:
    name: str
    backbone: str  # a timm model, or "inaturalist"
    short_side: int | None  # pixels, before a centre crop. None frames each photo's subject, and fits the scoring
    crop: int  # the side of the backbone's input
    grid: int  # patches a side
    settings: Settings

    @property
    def fitted(self) -> bool:
        return self.short_side is None

    @property
    def span(self) -> int:
        """The side of a box, in patches."""
        return 2 if self.fitted else 1

    def can_focus(self, method: str) -> bool:
        """The linear layer and the paper's kNN know only whole photos."""
        return method in ("emd", "chm") or (method == "knn" and self.fitted)

    def fixed_frame(self, size: tuple[int, int]) -> Frame:
        """The part of a photo that the paper looks at, whatever it shows."""
        assert self.short_side is not None
        return Frame.centre_crop(size, self.short_side, self.crop)

    def check(self, settings: Settings, photos: int) -> None:
        if settings.n > photos:
            raise CorrDemoError(f"n ({settings.n}) cannot exceed the gallery's {photos} photos")
        if settings.boxes > (cells := (self.grid // self.span) ** 2):
            raise CorrDemoError(f"boxes ({settings.boxes}) cannot exceed a photo's {cells} cells")


PAPER = Recipe("paper", "resnet50.tv_in1k", short_side=256, crop=224, grid=7, settings=Settings())
DINO_SMALL = Recipe(
    "dino-small",
    "vit_small_patch14_dinov2.lvd142m",
    short_side=None,
    crop=224,
    grid=16,
    settings=Settings(threshold=0, ties="rank", whole_photo=0.5),
)
DINO_BASE = dataclasses.replace(DINO_SMALL, name="dino-base", backbone="vit_base_patch14_reg4_dinov2.lvd142m")
RECIPES = {recipe.name: recipe for recipe in (DINO_SMALL, DINO_BASE, PAPER)}
