"""How long a warm query takes, from file to result, in milliseconds and in passes.

A pass is one float32 torchvision ResNet-50 forward of a 224×224 photo on the CPU. It is timed between the queries, so
that both meet the same machine load.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torchvision.models import resnet50
from tqdm import tqdm

from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.hardware import network_dtype
from corr_demo.images import PhotoLike

_WARM_UP_PHOTOS = 2


@torch.inference_mode()
def time_queries(explainer: Explainer, photos: Sequence[PhotoLike], methods: Sequence[str]) -> dict[str, Any]:
    """Medians over `photos`, after the first two have warmed things up. A method sees each photo once."""
    if len(photos) <= _WARM_UP_PHOTOS:
        raise CorrDemoError(f"The benchmark needs more than {_WARM_UP_PHOTOS} photos")
    one_pass = partial(resnet50().eval(), torch.randn(1, 3, 224, 224))
    timings = {}
    for method in methods:
        rounds = [
            (_milliseconds(one_pass), _milliseconds(partial(explainer.explain, photo, method)))
            for photo in tqdm(photos, method, unit="photo")
        ]
        pass_ms, query_ms = map(statistics.median, zip(*rounds[_WARM_UP_PHOTOS:], strict=True))
        timings[method] = {
            "ms": round(query_ms, 1),
            "pass_ms": round(pass_ms, 1),
            "passes": round(query_ms / pass_ms, 2),
        }
    device = explainer.gallery.device
    return {"methods": timings, "device": str(device), "precision": str(network_dtype(device)).removeprefix("torch.")}


def _milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)
