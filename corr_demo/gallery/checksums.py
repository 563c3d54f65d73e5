"""Check that a shard still holds what was written to it.

Each photo has its own checksum in each tensor, so a query checks only the photos that it reads, and start-up checks
almost nothing.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from xxhash import xxh3_64_intdigest

from corr_demo.gallery.format import Manifest, file_path, load_shard, part_with
from corr_demo.gallery.plausibility import is_plausible
from corr_demo.gallery.shards import Shard

UNREADABLE = (OSError, SafetensorError, LookupError, ValueError, RuntimeError)
"""The errors that opening a damaged file can raise."""


class Checksums:
    """A shard's checksums. Formats 1 to 4 have none `recorded`, so there a row passes if its values are plausible."""

    def __init__(self, name: str, shard: Shard, recorded: dict[str, NDArray[np.uint64]] | None = None) -> None:
        self._shard, self._seed, self._recorded = shard, int(name[:16], 16), recorded
        self._keys, self.photos = shard.keys() - {"offsets"}, len(shard["offsets"]) - 1
        self._first_seen: dict[tuple[str, int], int] = {}
        shapes = {key: each.shape for key, each in recorded.items()} if recorded is not None else None
        if shapes not in (None, dict.fromkeys(self._keys, (self.photos,))):
            raise ValueError(f"the shard {name} has other tensors than its checksums")

    @classmethod
    def load(cls, folder: Path, name: str, shard: Shard, *, recorded: bool) -> "Checksums":
        return cls(name, shard, load_file(file_path(folder, "checksums", name)) if recorded else None)

    def serialise(self) -> bytes:
        rows = range(self.photos)
        return save({key: np.array([self._checksum(key, row) for row in rows], np.uint64) for key in self._keys})

    def is_intact(self, key: str, row: int) -> bool:
        found = self._checksum(key, row)
        if self._recorded is not None:
            return found == int(self._recorded[key][row])
        if (key, row) not in self._first_seen and is_plausible(key, self._values(key, row), self._shard, row):
            self._first_seen[key, row] = found  # later checks only compare checksums, which is faster
        return found == self._first_seen.get((key, row))

    def damaged_parts(self, row: int) -> set[str]:
        return {part_with(key) for key in self._keys if not self.is_intact(key, row)}

    @cached_property
    def _arrays(self) -> dict[str, NDArray[Any]]:
        """The shard's tensors as NumPy arrays, which are much faster to index by row."""
        return {key: tensor.numpy() for key, tensor in self._shard.items()}

    def _checksum(self, key: str, row: int) -> int:
        return xxh3_64_intdigest(self._values(key, row).data, self._seed)

    def _values(self, key: str, row: int) -> NDArray[Any]:
        return self._arrays[key][slice(*self._arrays["offsets"][row : row + 2]) if key == "jpegs" else row]


def damaged_files(folder: Path, manifest: Manifest) -> Iterator[Path]:
    """Read the whole gallery and yield its damaged files. If a shard is damaged, all of its files are yielded."""
    yield from manifest.changed_files(folder)
    for name in manifest.shards:
        try:
            shard = load_shard(folder, name, patches=manifest.patches)
            checksums = Checksums.load(folder, name, shard, recorded=manifest.has_checksums)
            is_damaged = any(map(checksums.damaged_parts, range(checksums.photos)))
        except UNREADABLE:
            is_damaged = True
        if is_damaged:
            yield from (file_path(folder, part, name) for part in manifest.files_of_a_shard)
