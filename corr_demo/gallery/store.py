"""What a gallery's shards hold about each photo. It stays memory-mapped until it is asked for."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import batched, product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from corr_demo.common.background import give_way
from corr_demo.gallery.cache import FeatureCache, Fetch
from corr_demo.gallery.readahead import read_ahead
from corr_demo.gallery.shards import PATCH_KEYS, Place, Shard, hashes_in, jpeg_at, repack, sha256_at, stored
from corr_demo.images.framing import Frame, Point
from corr_demo.images.photos import Photo
from corr_demo.models.cells import cell_mask, cells_around, means_at, patches_of
from corr_demo.models.encoders import Encoder, Features

_MANY_CACHED = 10_000  # photos: on a GPU, and while fitting, which goes over the same 8,000 again and again
_FEW_CACHED = 1_500
_FOCUS_SHARE = 0.5
_MOST_SCATTERED = 1_000  # rows; more are a pass over the gallery, which the system foresees by itself

Numbers = Sequence[int] | Tensor
Check = Callable[[str, int], None]
"""Takes a tensor's name and a row of one shard, and raises if that row is damaged."""


class _Shards:
    """Several shards, read as one table whose rows count through them all."""

    def __init__(self, shards: Sequence[Shard], encoder: Encoder, checks: Sequence[Check]) -> None:
        """The `checks` are those of the first shards. The others were made in memory."""
        self.shards, self._encoder, self._checks = shards, encoder, checks
        self._starts = np.cumsum([0, *(len(shard["sha256"]) for shard in shards)])

    def extended(self, shards: Sequence[Shard]) -> "_Shards":
        return _Shards([*self.shards, *shards], self._encoder, self._checks)

    @cached_property
    def hashes(self) -> list[str]:
        return [content for shard in self.shards for content in hashes_in(shard)]

    @property
    def keys(self) -> set[str]:
        return self.shards[0].keys() - {"offsets"}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def places(self, rows: Sequence[int], *keys: str) -> list[Place]:
        """Find the rows, and check their values under the `keys`."""
        found = self._locate(rows)
        self._verify(found, keys)
        return [(self.shards[number], row) for number, row in found]

    def read(self, key: str, rows: Sequence[int], *, ahead: bool = True) -> Tensor:
        found = self._locate(rows)
        values = [self.shards[number][key][row] for number, row in found]
        if ahead and len(rows) <= _MOST_SCATTERED:
            read_ahead(values)
        self._verify(found, [key])  # only now, since it waits for the disk
        return torch.stack(values)

    def _locate(self, rows: Sequence[int]) -> list[tuple[int, int]]:
        numbers = self._starts.searchsorted(rows, side="right") - 1
        return list(zip(numbers.tolist(), (rows - self._starts[numbers]).tolist(), strict=True))

    def _verify(self, found: list[tuple[int, int]], keys: Sequence[str]) -> None:
        for key, (number, row) in product(keys, found):
            if number < len(self._checks):
                self._checks[number](key, row)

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
        self, shards: Sequence[Shard], rows: Sequence[int], encoder: Encoder, checks: Sequence[Check] = ()
    ) -> None:
        self._shards, self._rows = _Shards(shards, encoder, checks), np.array(rows, dtype=np.int64)
        if not 0 <= self._rows.min() <= self._rows.max() < len(self._shards):
            raise ValueError("its index names photos that no shard holds")
        self.encoder, self.device, self.has_patches = encoder, encoder.runtime.device, "patches" in shards[0]
        self._cache = self._new_cache(_FEW_CACHED if self.device.type == "cpu" else _MANY_CACHED)
        self._reads_ahead = True
        self._focus: dict[int, Sequence[Point]] = {}  # by row

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def hashes(self) -> list[str]:
        """The hash of every row in the shards, whether or not it is one of these photos."""
        return self._shards.hashes

    @property
    def shards(self) -> Sequence[Shard]:
        return self._shards.shards

    def subset(self, photos: Numbers) -> "PhotoStore":
        return self.at_rows(self._rows[np.asarray(photos)])

    def at_rows(self, rows: ArrayLike) -> "PhotoStore":
        some = copy(self)
        some._rows = np.asarray(rows)
        return some

    def extended(self, shards: Sequence[Shard]) -> "PhotoStore":
        """Return the same photos, in a store whose rows go on through some more shards."""
        longer = copy(self)
        longer._shards = self._shards.extended(shards)
        longer._cache = self._cache and self._cache.fetching_by(longer._fetch)
        return longer

    def with_focus(self, focus: Sequence[Sequence[Point]]) -> "PhotoStore":
        """Return the same photos, each with the points that mark what matters in it, if it has any."""
        marked = copy(self)
        marked._focus = {row: points for row, points in zip(self._rows.tolist(), focus, strict=True) if points}
        return marked

    def packed(self) -> Shard:
        """Copy the photos into a shard of their own. A damaged one raises."""
        return repack(self._shards.places(self._rows.tolist(), *self._shards.keys), patches=self.has_patches)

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
        """A photo's focus takes a share of it, so the boxes and all that is learnt lean towards that part."""
        attention = self._gather("attention", photos)
        for place, row in enumerate(self._rows[np.asarray(photos)].tolist() if self._focus else ()):
            if row in self._focus:
                points, grid = torch.tensor(self._shards.frame(row).to_unit(self._focus[row])), self.encoder.config.grid
                marked = cell_mask(patches_of(cells_around(points, grid), grid).flatten().to(self.device), attention[0])
                attention[place] = attention[place].lerp(marked * attention[place].sum() / marked.sum(), _FOCUS_SHARE)
        return attention

    def descriptions(self, photos: Numbers) -> Tensor:
        """These alone stay in float16, since EMD reads only a few of their values."""
        return self._gather("descriptions", photos)

    def as_queries(self, photos: Numbers, *, describe: bool) -> Features:
        """Return the photos' features, as if they had just been encoded."""
        descriptions = self.descriptions(photos) if describe else None  # first, as computing them gives the rest too
        attention = self._gather("attention", photos) if self.encoder.has_attention else None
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

    @property
    def _fetch(self) -> Fetch:
        return self._shards.upload if self.has_patches else self._shards.compute

    def _new_cache(self, capacity: int) -> FeatureCache | None:
        """Stored features need no cache on a CPU, since they are in its memory already."""
        if self.has_patches and self.device.type == "cpu":
            return None
        return FeatureCache(self._fetch, capacity, self.encoder.runtime.free_memory)

    def _place(self, photo: int, key: str) -> Place:
        return self._shards.places([int(self._rows[photo])], key)[0]

    def _gather(self, key: str, photos: Numbers) -> Tensor:
        give_way()  # all long work comes by here often
        rows = self._rows[np.asarray(photos)].tolist()
        if self._cache is not None and key in PATCH_KEYS:
            return torch.stack(self._cache.get(key, rows))
        return self._shards.read(key, rows, ahead=self._reads_ahead).to(self.device)
