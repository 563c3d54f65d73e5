"""A compressed faiss index, which shortlists a large gallery's photos for exact scoring.

Import this only for a gallery that has one, and only where `can_compress` allows.
"""

from functools import reduce
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.gallery.vectors import SMALL_GALLERY, Vectors

_WIDTH = 512  # each vector is projected onto this many principal axes, and stored at one byte for each
_LIST_PHOTOS, _PROBED_LISTS = 600, 200  # so a search scans about 120,000 photos, however many there are
_TRAINING_PHOTOS_A_LIST = 40
_SPARE = 150  # how many extra photos are shortlisted, since compressed scores are a little off


def compress(vectors: Vectors) -> memoryview:
    """Build a compressed index of the vectors, and return the content of its file."""
    lists = max(1, len(vectors) // _LIST_PHOTOS)
    shuffled = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))
    # The vectors are not centred first, since the projection has to preserve their dot products.
    moments = reduce(torch.add, (block.T @ block for _, block in vectors.blocks(shuffled[:SMALL_GALLERY])))
    axes = torch.linalg.eigh(moments.cpu())[1][:, -min(_WIDTH, len(vectors)) :]
    projection = faiss.LinearTransform(*axes.shape, False)
    faiss.copy_array_to_vector(axes.T.flatten().numpy(), projection.A)
    projection.is_trained = True

    inverted = faiss.index_factory(axes.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    inverted.cp.min_points_per_centroid = 1  # otherwise faiss warns about a tiny gallery
    sample = shuffled[: max(lists * _TRAINING_PHOTOS_A_LIST, SMALL_GALLERY)]
    inverted.train(torch.cat([block.cpu() @ axes for _, block in vectors.blocks(sample)]).numpy())
    index = faiss.IndexPreTransform(projection, inverted)
    for _, block in vectors.blocks():
        index.add(block.cpu().numpy())
    return faiss.serialize_index(index).data


class CompressedIndex:
    def __init__(self, path: Path) -> None:
        self._file = np.memmap(path, np.uint8, "r")  # kept open, since the index reads from this memory
        reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(self._file), len(self._file))
        self._index: Any = faiss.read_index(reader, faiss.IO_FLAG_READ_ONLY)
        self._lists = faiss.extract_index_ivf(self._index).nlist

    def __len__(self) -> int:
        return self._index.ntotal

    def shortlist(self, queries: Tensor, count: int, among: Tensor | None) -> Tensor:
        if among is None:
            listed = self._search(queries, count, nprobe=_PROBED_LISTS)
            if listed[:, count - 1].min() >= 0:
                return listed
        # Search all lists, since the nearest ones may hold too few photos, or none of those allowed.
        allowed = None if among is None else np.packbits(among.numpy(), bitorder="little")
        selector = None if allowed is None else faiss.IDSelectorBitmap(allowed)
        return self._search(queries, count, nprobe=self._lists, sel=selector)

    def _search(self, queries: Tensor, count: int, **options: Any) -> Tensor:
        # New classes add values to the metric's vectors, which are 0 for the other classes' photos.
        queries = F.pad(queries, (0, self._index.d - queries.shape[1])).contiguous()
        _, photos = self._index.search(queries.numpy(), count + _SPARE, params=faiss.SearchParametersIVF(**options))
        return torch.from_numpy(photos)
