"""What a gallery's shards hold about each photo. It stays memory-mapped until it is asked for."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from corr_demo.encoder import Features
from corr_demo.framing import Frame
from corr_demo.gallery.format import load_shard
from corr_demo.recipes import Recipe
from corr_demo.rerank.cells import patches_of

Place = tuple[dict[str, Tensor], int]
"""A shard, and a row in it."""


def jpeg_at(place: Place) -> bytes:
    shard, row = place
    start, end = shard["offsets"][row : row + 2].tolist()
    return shard["jpegs"][start:end].numpy().tobytes()


def sha256_at(place: Place) -> str:
    """Of the photo's original file."""
    shard, row = place
    return shard["sha256"][row].numpy().tobytes().hex()


class PhotoStore:
    """Tensors come in float32 on `device`, with a first axis for the `photos` asked for."""

    def __init__(self, places: Sequence[Place], recipe: Recipe, device: torch.device) -> None:
        self._places, self.recipe, self.device = places, recipe, device

    @classmethod
    def open(
        cls, folder: Path, shards: Sequence[str], rows: Sequence[int], recipe: Recipe, device: torch.device
    ) -> "PhotoStore":
        """Photos are numbered by their place in `rows`, which count through the shards."""
        loaded = [load_shard(folder, name) for name in shards]
        places = [(shard, row) for shard in loaded for row in range(len(shard["sha256"]))]
        return cls([places[row] for row in rows], recipe, device)

    def __len__(self) -> int:
        return len(self._places)

    def subset(self, photos: Sequence[int]) -> "PhotoStore":
        return PhotoStore([self._places[photo] for photo in photos], self.recipe, self.device)

    def embeddings(self, photos: Sequence[int] | None = None) -> Tensor:
        return self._gather("embeddings", range(len(self)) if photos is None else photos).float()

    def patches(self, photos: Sequence[int]) -> Tensor:
        patches = self._gather("patches", photos)
        return patches * self._gather("scales", photos) if self.recipe.fitted else patches.float()

    def cells(self, photos: Sequence[int], cells: Tensor) -> Tensor:
        """The mean patch of some cells of each photo: (B, P) → (B, P, C)."""
        wanted = patches_of(cells, self.recipe.grid).flatten(1).cpu()
        places = (self._places[photo] for photo in photos)
        patches = torch.stack(
            [shard["patches"][row].index_select(0, each) for (shard, row), each in zip(places, wanted, strict=True)]
        )
        return patches.to(self.device).unflatten(1, (-1, 4)).float().mean(2) * self._gather("scales", photos)

    def attention(self, photos: Sequence[int]) -> Tensor:
        return self._gather("attention", photos)

    def descriptions(self, photos: Sequence[int]) -> Tensor:
        """These alone stay in float16, since EMD reads only a few of their values."""
        return self._gather("descriptions", photos)

    def as_query(self, photo: int) -> Features:
        """A photo as if it had just been encoded, for kNN or EMD."""
        one = [photo]
        if not self.recipe.fitted:
            return Features(self.embeddings(one), self.patches(one), None, None)
        return Features(self.embeddings(one), self.patches(one), self.attention(one), self.descriptions(one))

    def frame(self, photo: int) -> Frame:
        shard, row = self._places[photo]
        width, height = shard["sizes"][row].tolist()
        if not self.recipe.fitted:
            return self.recipe.fixed_frame((width, height))
        left, top, right, bottom = shard["frames"][row].tolist()
        return Frame((width, height), (left, top, right, bottom))

    def jpeg(self, photo: int) -> bytes:
        return jpeg_at(self._places[photo])

    def sha256(self, photo: int) -> str:
        return sha256_at(self._places[photo])

    def _gather(self, key: str, photos: Sequence[int]) -> Tensor:
        places = (self._places[photo] for photo in photos)
        return torch.stack([shard[key][row] for shard, row in places]).to(self.device)
