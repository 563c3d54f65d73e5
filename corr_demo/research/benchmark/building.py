"""Times building a gallery, compared with the networks alone and with a source ten times the size."""

import random
import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import torch
from PIL import ImageEnhance, ImageOps

from corr_demo.building.incremental import update_shards
from corr_demo.common.threads import in_parallel
from corr_demo.datasets.photos import content_hashes, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.explainer import Explainer
from corr_demo.gallery.format import file_path
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.images.photos import open_photo
from corr_demo.research.benchmark.bench import Bench, Measurements, seconds
from corr_demo.research.benchmark.launching import run_command

_ROUNDS, _PHOTOS_A_ROUND = 4, 5  # a round has this many photos times --limit
_GROWTH = 10


def build(bench: Bench) -> Measurements:
    """Time all that a build does before fitting: hashing, decoding, embedding, and writing and flushing shards."""
    encoder, count = bench.gallery.encoder, _PHOTOS_A_ROUND * bench.limit
    photos, at_once = spread_sample(list_photos(bench.source, "train"), count), encoder.runtime.batch_size
    networks = torch.inference_mode()(partial(encoder.encode, [_ReadyPhoto()] * at_once, "target", describe=True))
    batches, theirs, ours = max(len(photos) // at_once, 1), [], []

    def embed(writer: GalleryWriter) -> None:
        update_shards(dict(content_hashes(photos)), [], [], encoder, writer)

    for number in range(_ROUNDS):
        theirs.append(sum(seconds(networks) for _ in range(batches)) / (batches * at_once))
        with GalleryWriter(bench.scratch / f"built-{number}", "benchmark") as writer:
            ours.append(seconds(partial(embed, writer)) / len(photos))
    alone, whole = (1000 * sum(each[1:]) / (_ROUNDS - 1) for each in (theirs, ours))
    yield (
        "each photo",
        {"ms": round(whole, 1), "networks_ms": round(alone, 1), "percent_more": round(100 * (whole / alone - 1))},
    )


class _ReadyPhoto:
    """A stand-in photo that costs no decoding or resizing, so that only the networks are timed."""

    size = 400, 300

    def __init__(self) -> None:
        self._pixels = cache(lambda width, height: torch.randint(256, (height, width, 3), dtype=torch.uint8))

    def crop(self, box: object, shape: tuple[int, int], *, sharp: bool = False) -> torch.Tensor:
        return self._pixels(*shape)


def growth(bench: Bench) -> Measurements:
    """Time whole builds with the gallery's recipe: of the source, then with nine altered copies of each photo."""
    gallery, source = bench.gallery, bench.scratch / "source"
    recipe, matcher = gallery.manifest.recipe, file_path(gallery.folder, "matcher", gallery.manifest.matcher)
    options = ["--recipe", recipe.name, "--backbone", recipe.backbone, "--matcher", matcher]
    originals = bench.unpacked(list_photos(bench.source, "train"), source)
    for times in (1, _GROWTH):
        in_parallel(partial(_alter, range(1, times)), originals)
        out, count, start = bench.scratch / f"times-{times}", times * len(originals), time.perf_counter()
        peak = run_command(
            "build",
            source,
            "--out",
            out,
            *options,
            "--patches" if gallery.manifest.patches else "--no-patches",
            watch_memory=True,
        )
        yield f"build {count} photos", {"seconds": round(time.perf_counter() - start), "megabytes": peak}
        start, explainer = time.perf_counter(), Explainer.load(out)
        yield f"load {count} photos", {"seconds": round(time.perf_counter() - start, 2)}
        for method in bench.methods:
            yield f"{method} among {count} photos", bench.time(partial(explainer.explain, method=method), bench.photos)


def _alter(numbers: Sequence[int], path: Path) -> None:
    """Write copies that are turned, cropped, perhaps mirrored, and recoloured."""
    for number in numbers:
        draw, image = random.Random(f"{path.name} {number}").uniform, open_photo(path).image
        turned = image.rotate(draw(-20, 20), center=(draw(0, image.width), draw(0, image.height)))
        cropped = ImageOps.fit(turned, image.size, bleed=draw(0, 0.2))
        copy = ImageEnhance.Color(ImageOps.mirror(cropped) if number % 2 else cropped).enhance(draw(0.3, 1.7))
        copy.save(path.with_name(f"{path.stem}-{number}.jpg"), quality=90)
