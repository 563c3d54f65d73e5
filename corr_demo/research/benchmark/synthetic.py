"""Times searches of a gallery of ImageNet's size, which has synthetic vectors and no photos."""

import gc
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median

import psutil
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from corr_demo.errors import CorrDemoError
from corr_demo.gallery.disk import DiskGallery
from corr_demo.gallery.format import VERSION, file_path, load_shard
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Index
from corr_demo.gallery.shards import SHARD_PHOTOS, with_jpegs
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.models.runtime import Runtime
from corr_demo.persistence import load_classifier
from corr_demo.research.benchmark.bench import Bench, Figures, Measurements, seconds
from corr_demo.research.benchmark.launching import own_megabytes

VECTORS = 1_281_167
_NEAREST, _MIXED = 50, 4


def vectors(bench: Bench) -> Measurements:
    """Time searches for real test photos. They run in a fresh process, so that its memory use is the gallery's."""
    real, folder = bench.gallery, bench.scratch / "synthetic"
    if real.manifest.metric:
        raise CorrDemoError("The vectors part mixes ResNet-50's embeddings; name a --gallery with the paper recipe")
    queries = torch.cat([bench.explainer.encode([path], ["knn"]).features.embeddings.cpu() for path in bench.photos])
    indexing = _write(real, folder)
    yield f"index {VECTORS} synthetic vectors", indexing
    truth = _exact_nearest(folder, queries)
    for cached in (True, False) if hasattr(os, "posix_fadvise") else (True,):
        if not cached:
            _drop_from_cache(folder.glob("*/*"))
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            figures = pool.submit(_open_and_search, folder, queries.tolist(), truth).result()
        yield "files cached by the system" if cached else "no file cached", figures


def _write(real: DiskGallery, folder: Path) -> Figures:
    anchors = torch.randint(len(real), [VECTORS], generator=torch.Generator().manual_seed(0))
    sources, labels = (
        [each[anchor] for anchor in anchors.tolist()] for each in (real.index.sources, real.index.labels)
    )
    with GalleryWriter(folder, "synthetic", patches=False) as writer:
        names = [writer.add_shard(shard) for shard in _shards(real, anchors)]
        shards = [load_shard(folder, name, patches=False) for name in names]
        store = PhotoStore(shards, range(VECTORS), replace(real.encoder, runtime=Runtime.choose("cpu")))
        start, searches = time.perf_counter(), {"embeddings": writer.add_search(Vectors(store.embeddings, VECTORS))}
        indexing = round(time.perf_counter() - start)
        for kind in (each for each in ("matcher", "fitted", "linear", "backbone") if getattr(real.manifest, each)):
            writer.add(kind, file_path(real.folder, kind, getattr(real.manifest, kind)).read_bytes())
        index = writer.add("index", Index(sources, labels, list(range(VECTORS))).serialise())
        manifest = replace(real.manifest, index=index, shards=names, searches=searches, patches=False, credits=None)
        writer.commit(replace(manifest, version=VERSION))  # the real gallery may be of an earlier format
    return {
        "seconds": indexing,
        "file_megabytes": round(file_path(folder, "search", searches["embeddings"]).stat().st_size / 1e6),
    }


def _open(folder: Path) -> Gallery:
    return load_classifier(folder, Runtime.choose("cpu")).gallery


def _exact_nearest(folder: Path, queries: Tensor) -> list[list[int]]:
    return Vectors(_open(folder).photos.embeddings, VECTORS).nearest(queries, _NEAREST)[1].tolist()


def _drop_from_cache(paths: Iterable[Path]) -> None:
    gc.collect()  # close the memory maps first, or their pages would stay in the cache
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _shards(real: Gallery, anchors: Tensor) -> Iterator[dict[str, Tensor]]:
    """Yield synthetic shards. A vector mixes 4 of the 50 real ones near its anchor, with their mean and spread."""
    embeddings, generator = real.embeddings[torch.arange(len(real))], torch.Generator().manual_seed(1)
    nearest = torch.cat(
        [real.embeddings.nearest(some, min(_NEAREST, len(real)))[1] for some in embeddings.split(SHARD_PHOTOS)]
    )
    embeddings = embeddings.cpu()
    means = F.embedding_bag(nearest, embeddings)
    for some in tqdm(anchors.split(SHARD_PHOTOS), "Mixing", unit="shard"):
        mixed = nearest[some].gather(1, torch.randint(nearest.shape[1], (len(some), _MIXED), generator=generator))
        values = means[some] + _MIXED**0.5 * (F.embedding_bag(mixed, embeddings) - means[some])
        columns = {
            "embeddings": F.normalize(values.relu()).half(),
            "sha256": torch.randint(256, (len(some), 32), dtype=torch.uint8, generator=generator),
            "sizes": torch.ones(len(some), 2, dtype=torch.long),
        }
        yield with_jpegs(columns, [b"?"] * len(some))


def _open_and_search(folder: Path, queries: list[list[float]], truth: list[list[int]]) -> Figures:
    start, gallery = time.perf_counter(), _open(folder)
    opening = time.perf_counter() - start
    searches = [partial(gallery.embeddings.nearest, torch.tensor([query]), _NEAREST) for query in queries]
    times = [1000 * seconds(search) for search in searches]
    found = [set(search()[1][0].tolist()) for search in searches]
    recall = fmean(len(ours.intersection(exact)) / _NEAREST for ours, exact in zip(found, truth, strict=True))
    process = psutil.Process()
    return {
        "seconds_to_open": round(opening, 2),
        "ms": round(median(times), 1),
        "percent_of_exact_top_50": round(100 * recall, 1),
        "megabytes": own_megabytes(process),
        "megabytes_with_mapped_files": round(process.memory_info().rss / 1e6),
    }
