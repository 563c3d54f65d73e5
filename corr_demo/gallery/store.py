"""What a gallery's shards hold about each photo. It stays memory-mapped until it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import batched, product

import numpy as np
import torch
from torch import Tensor

from corr_demo.gallery.cache import FeatureCache
from corr_demo.gallery.readahead import read_ahead
from corr_demo.gallery.shards import PATCH_KEYS, Place, Shard, jpeg_at, sha256_at, stored
from corr_demo.images.framing import Frame
from corr_demo.images.photos import Photo
from corr_demo.models.cells import means_at
from corr_demo.models.encoders import Encoder, Features

_MANY_CACHED = 10_000  # photos: on a GPU, and while fitting, which goes over the same 8,000 again and again
_FEW_CACHED = 1_500
_MOST_SCATTERED = 1_000  # rows; more are a pass over the gallery, which the system foresees by itself

Numbers = Sequence[int] | Tensor
Check = Callable[[int, str, int], None]
"""Takes a shard's number, a tensor's name and a row, and raises if that row is damaged."""


class _Shards:
    """Several shards, read as one table whose rows count through them all."""

    def __init__(self, shards: Sequence[Shard], encoder: Encoder, check: Check | None) -> None:
        self._shards, self._encoder, self._check = shards, encoder, check
        self._starts = np.cumsum([0, *(len(shard["sha256"]) for shard in shards)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def places(self, rows: Sequence[int], *keys: str) -> list[Place]:
        """Find the rows, and check their values under the `keys`."""
        found = self._locate(rows)
        self._verify(found, keys)
        return [(self._shards[number], row) for number, row in found]

    def read(self, key: str, rows: Sequence[int], *, ahead: bool = True) -> Tensor:
        found = self._locate(rows)
        values = [self._shards[number][key][row] for number, row in found]
        if ahead and len(rows) <= _MOST_SCATTERED:
            read_ahead(values)
        self._verify(found, [key])  # only now, since it waits for the disk
        return torch.stack(values)

    def _locate(self, rows: Sequence[int]) -> list[tuple[int, int]]:
        numbers = self._starts.searchsorted(rows, side="right") - 1
        return list(zip(numbers.tolist(), (rows - self._starts[numbers]).tolist(), strict=True))

    def _verify(self, found: list[tuple[int, int]], keys: Sequence[str]) -> None:
        if self._check:
            for key, (number, row) in product(keys, found):
                self._check(number, key, row)

    def frame(self, row: int) -> Frame:
        [(shard, at)] = self.places([row], "sizes", *(["frames"] if self._encoder.finds_subject else []))
        width, height = shard["sizes"][at].tolist()
        if not self._encoder.finds_subject:
            return self._encoder.fixed_frame((width, height))
        left, top, right, bottom = shard["frames"][at].tolist()
        return Frame((width, height), (left, top, right, bottom))

    def upload(self, key: str, rows: list[int]) -> Iterator[dict[str, Tensor]]:
        return _by_row({key: self.read(key, rows).to(self._encoder.runtime.device, non_blocking=True)})

    def compute(self, key: str, rows: list[int]) -> Iterator[dict[str, Tensor]]:
        """Compute patch features from the display copies, in the frames that were found in the originals."""
        describe = key == "descriptions" or self._encoder.has_attention  # whose network feeds the matcher too
        for some in batched(rows, self._encoder.runtime.batch_size):
            places, frames = self.places(some, "jpegs"), list(map(self.frame, some))
            photos = [Photo.from_copy(jpeg_at(place), frame.size) for place, frame in zip(places, frames, strict=True)]
            with torch.inference_mode():
                found = stored(self._encoder.encode_frames(photos, frames, "target", describe))
            yield from _by_row({name: values for name, values in found.items() if name in PATCH_KEYS})


def _by_row(columns: dict[str, Tensor]) -> Iterator[dict[str, Tensor]]:
    """Split columns into rows. Each is a copy, since a view would keep its whole batch alive."""
    for row in zip(*columns.values(), strict=True):
        yield {key: values.clone() for key, values in zip(columns, row, strict=True)}


class PhotoStore:
    """The features and display copies of some photos.

    Tensors come in float32 on `device`, with a first axis for the `photos` asked for. Photos are numbered by their
    place in `rows`, which count through the shards. Patch features that the shards lack come from the `encoder`.
    """

    def __init__(
        self, shards: Sequence[Shard], rows: Sequence[int], encoder: Encoder, check: Check | None = None
    ) -> None:
        self._shards, self._rows = _Shards(shards, encoder, check), np.array(rows, dtype=np.int64)
        if not 0 <= self._rows.min() <= self._rows.max() < len(self._shards):
            raise ValueError("its index names photos that no shard holds")
        self.encoder, self.device, self.has_patches = encoder, encoder.runtime.device, "patches" in shards[0]
        self._fetch = self._shards.upload if self.has_patches else self._shards.compute
        self._cache = self._new_cache(_FEW_CACHED if self.device.type == "cpu" else _MANY_CACHED)
        self._reads_ahead = True

    def __len__(self) -> int:
        return len(self._rows)

    def subset(self, photos: Numbers) -> "PhotoStore":
        some = copy(self)
        some._rows = self._rows[np.asarray(photos)]
        return some

    def for_fitting(self) -> "PhotoStore":
        """Return the same photos, with a cache of their own that is large enough for fitting."""
        roomy = copy(self)
        roomy._cache = self._new_cache(_MANY_CACHED)
        roomy._reads_ahead = False  # fitting reads the same photos again and again, so they are in memory
        return roomy

    def forget(self) -> None:
        if self._cache is not None:
            self._cache.clear()

    def embeddings(self, photos: Numbers) -> Tensor:
        return self._gather("embeddings", photos).float()

    def patches(self, photos: Numbers) -> Tensor:
        patches = self._gather("patches", photos)
        return patches * self._gather("scales", photos) if self.encoder.has_attention else patches.float()

    def cells(self, photos: Numbers, cells: Tensor) -> Tensor:
        """Return the mean patch of some cells of each photo: (B, P) → (B, P, C)."""
        return means_at(self._gather("patches", photos), cells) * self._gather("scales", photos)

    def attention(self, photos: Numbers) -> Tensor:
        return self._gather("attention", photos)

    def descriptions(self, photos: Numbers) -> Tensor:
        """These alone stay in float16, since EMD reads only a few of their values."""
        return self._gather("descriptions", photos)

    def as_queries(self, photos: Numbers, *, describe: bool) -> Features:
        """Return the photos' features, as if they had just been encoded."""
        descriptions = self.descriptions(photos) if describe else None  # first, as computing them gives the rest too
        attention = self.attention(photos) if self.encoder.has_attention else None
        return Features(self.embeddings(photos), self.patches(photos), attention, descriptions)

    def frame(self, photo: int) -> Frame:
        return self._shards.frame(int(self._rows[photo]))

    def jpeg(self, photo: int) -> bytes:
        return jpeg_at(self._place(photo, "jpegs"))

    def photo(self, photo: int) -> Photo:
        """Return the photo's display copy."""
        return Photo.from_copy(self.jpeg(photo), self.frame(photo).size)

    def sha256(self, photo: int) -> str:
        return sha256_at(self._place(photo, "sha256"))

    def _new_cache(self, capacity: int) -> FeatureCache | None:
        """Stored features need no cache on a CPU, since they are in its memory already."""
        return None if self.has_patches and self.device.type == "cpu" else FeatureCache(self._fetch, capacity)

    def _place(self, photo: int, key: str) -> Place:
        return self._shards.places([int(self._rows[photo])], key)[0]

    def _gather(self, key: str, photos: Numbers) -> Tensor:
        rows = self._rows[np.asarray(photos)].tolist()
        if self._cache is not None and key in PATCH_KEYS:
            return torch.stack(self._cache.get(key, rows))
        return self._shards.read(key, rows, ahead=self._reads_ahead).to(self.device)
