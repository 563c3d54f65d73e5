"""The photos that the benchmark's parts share, and a timer that counts in passes.

A pass is one float32 torchvision ResNet-50 forward of a 224×224 photo on the CPU. It is timed between the calls, so
that both meet the same machine load.
"""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from urllib.parse import quote

import torch
from PIL import Image
from torchvision.models import resnet50

from corr_demo.datasets.photos import LabelledPhoto, readable_photos, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import on_disk
from corr_demo.images.photos import Photo, open_photo

Figures = dict[str, float]
Measurements = Iterator[tuple[str, Figures]]

LARGE_SIZE = 8000, 6000
_WARM_UP = 2
_FEW = 9  # how often anything but a plain query is repeated


class Bench:
    def __init__(self, source: str, explainer: Explainer, methods: Sequence[str], limit: int, scratch: Path) -> None:
        self.source, self.explainer, self.methods, self.limit, self.scratch = source, explainer, methods, limit, scratch
        self.gallery = on_disk(explainer.gallery)
        self.photos = self.unpacked(spread_sample(list_photos(source, "test"), limit), scratch / "test")
        if len(self.photos) <= _WARM_UP:
            raise CorrDemoError(f"The benchmark needs more than {_WARM_UP} readable photos")
        self.few = self.photos[:_FEW]
        self._one_pass = torch.inference_mode()(partial(resnet50().eval(), torch.randn(1, 3, 224, 224)))

    def time[T](
        self, call: Callable[[T], object], inputs: Iterable[T], *, warm_up: int = _WARM_UP, each: int = 1
    ) -> Figures:
        """Time a call on each input, and return the medians for one photo. A call handles `each` photos.

        The first `warm_up` calls are left out, and so is the time that it takes to make the inputs.
        """
        self._one_pass()
        self.explainer.gallery.photos.forget()  # so that photos cached by the last measurement do not help
        rounds = [(seconds(self._one_pass), seconds(partial(call, value)) / each) for value in inputs]
        pass_ms, ms = (1000 * statistics.median(column) for column in zip(*rounds[warm_up:], strict=True))
        return {"ms": round(ms, 1), "pass_ms": round(pass_ms, 1), "passes": round(ms / pass_ms, 2)}

    @staticmethod
    def unpacked(photos: Sequence[LabelledPhoto], folder: Path) -> list[Path]:
        """Copy the readable photos into class folders, whatever their source, and return the paths."""
        paths = []
        for number, (photo, _) in enumerate(readable_photos(photos, "Copying")):
            paths.append(
                path := folder / f"class {quote(photo.label, safe='')[:200]}" / f"{number}{Path(photo.source).suffix}"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            assert not isinstance(photo.path, Photo)
            path.write_bytes(photo.path.read_bytes())
        return paths

    def mosaic(self, size: tuple[int, int], across: int) -> Image.Image:
        """Tile photos into a large picture with real detail. The more photos go `across`, the larger its file is."""
        picture, side, generator = Image.new("RGB", size), math.ceil(size[0] / across), random.Random(0)
        tiles = [open_photo(path).image.resize((side, side), Image.Resampling.BICUBIC) for path in self.photos]
        for corner in product(range(0, size[0], side), range(0, size[1], side)):
            picture.paste(generator.choice(tiles), corner)
        return picture

    @cached_property
    def by_size(self) -> dict[str, list[Path]]:
        self.mosaic(LARGE_SIZE, 16).save(large := self.scratch / "large.jpg", quality=92)
        return {"small photo": self.few, "large photo": [large] * len(self.few)}


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start
