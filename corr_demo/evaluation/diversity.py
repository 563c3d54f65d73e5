"""Measures how alike the neighbours in an explanation look, averaged over all their pairs (appendix H.2)."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import cache, lru_cache, partial
from importlib.resources import files
from itertools import combinations
from statistics import fmean

import torch
from pytorch_msssim import ms_ssim
from torch import Tensor
from tqdm import tqdm

from corr_demo.errors import CorrDemoError, choose, first_line
from corr_demo.evaluation.figures import Figures
from corr_demo.evaluation.table import Results, Row
from corr_demo.gallery.gallery import Gallery

Measure = Callable[[Tensor, Tensor], Tensor]
"""A function that compares two pictures of shape (1, 3, side, side), with values from 0 to 1."""

_SIDE = 224


def measures_named(names: str | Sequence[str], device: torch.device) -> dict[str, Measure]:
    listed = names.split(",") if isinstance(names, str) else names
    wanted = [choose("diversity", name, {"ms-ssim": "ms-ssim", "lpips": "lpips"}) for name in listed]
    return {name: _lpips(device) if name == "lpips" else partial(ms_ssim, data_range=1) for name in wanted}


def _lpips(device: torch.device) -> Measure:
    try:
        from lpips import LPIPS

        with redirect_stdout(sys.stderr):  # torch reports downloads on standard output
            network = LPIPS(net="alex", pretrained=False, verbose=False).to(device)
    except ImportError as error:
        raise CorrDemoError("LPIPS needs another package: run `pip install lpips`") from error
    except OSError as error:
        raise CorrDemoError(
            f"Cannot download AlexNet's weights for LPIPS from download.pytorch.org ({first_line(error)}). "
            "Run this where there is a network, and copy that cache to TORCH_HOME"
        ) from error
    # The package's own weights are in a format that torch reads only on trust, which its code has already.
    with (files("lpips") / "weights" / "v0.1" / "alex.pth").open("rb") as file:
        network.load_state_dict(torch.load(file, map_location="cpu", weights_only=False), strict=False)
    return lambda first, second: network(first, second, normalize=True)


@torch.inference_mode()
def diversities(results: Results, gallery: Gallery, name: str, measure: Measure) -> dict[str, Figures]:
    """Average a measure over each method's right answers and over its wrong ones, if they show two neighbours."""

    @lru_cache(256)
    def picture(source: str) -> Tensor:
        photo = gallery.numbers[source]
        pixels = gallery.photos.photo(photo).crop(gallery.photos.frame(photo).box, (_SIDE, _SIDE))
        return torch.from_numpy(pixels).to(gallery.device).permute(2, 0, 1)[None] / 255

    @cache
    def between(first: str, second: str) -> float:
        return float(measure(picture(first), picture(second)))

    def mean(rows: list[Row], task: str) -> float | None:
        pairs = (combinations(sorted(row.neighbors), 2) for row in tqdm(rows, task, unit="photo", delay=1))
        return round(fmean(fmean(between(*pair) for pair in each) for each in pairs), 4) if rows else None

    return {
        method: {
            word: mean([row for row in rows if len(row.neighbors) > 1 and row.correct == correct], f"{name}, {method}")
            for word, correct in (("right", True), ("wrong", False))
        }
        for method, rows in results.items()
        if method != "linear"
    }
