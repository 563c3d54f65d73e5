"""A unit vector for each photo, and the search for the nearest."""

from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor

SMALL_GALLERY = 20_000  # photos. Up to here, going through all their vectors takes a few milliseconds
_BLOCK = 2048

Read = Callable[[Tensor], Tensor]
"""Photos' numbers on the CPU, (B,) → their vectors in float32 on the device, (B, D)."""


class Shortlister(Protocol):
    def shortlist(self, queries: Tensor, count: int, among: Tensor | None) -> Tensor:
        """For each query, photos that should include its `count` nearest: (Q, more than count), padded with −1."""


class Vectors:
    """Held in memory if they are few or `hold` says so, and else read as needed. With no `index`, a search is exact."""

    def __init__(self, read: Read, count: int, *, hold: bool | None = None, index: Shortlister | None = None) -> None:
        self._read, self._count, self._index, self._held = read, count, index, None
        if count <= SMALL_GALLERY if hold is None else hold:
            first = read(torch.arange(1))
            held = first.new_empty(count, first.shape[1])
            for photos, vectors in self.blocks():
                held[photos] = vectors
            self._held = held

    @classmethod
    def of(
        cls, tensor: Tensor, device: torch.device, *, hold: bool | None = None, index: Shortlister | None = None
    ) -> "Vectors":
        return cls(lambda photos: tensor[photos].to(device, torch.float32), len(tensor), hold=hold, index=index)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, photos: Tensor) -> Tensor:
        """(...) → (..., D)."""
        flat = photos.flatten()
        return (self._read(flat) if self._held is None else self._held[flat]).view(*photos.shape, -1)

    def blocks(self, photos: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Some of the `photos` at a time, by default of all, with their vectors."""
        return ((some, self[some]) for some in (torch.arange(len(self)) if photos is None else photos).split(_BLOCK))

    def nearest(self, queries: Tensor, count: int, among: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Exact cosines, highest first, and their photos: (Q, D) → (Q, count) each, on the CPU.

        `among` is true for the photos that may be found; by default all may.
        """
        if self._index is not None:
            listed = self._index.shortlist(queries.cpu(), count, among)
            cosines = torch.stack(
                [self[some.clamp_min(0)] @ query for some, query in zip(listed, queries, strict=True)]
            )
            return _best(cosines.cpu().where(listed >= 0, -torch.inf), listed, count)
        if self._held is not None:
            cosines = queries @ self._held.T
            if among is not None:
                cosines = cosines.where(among.to(cosines.device), -torch.inf)
            cosines, photos = cosines.topk(count)
            return cosines.cpu(), photos.cpu()
        best = queries.new_empty(len(queries), 0), torch.empty(len(queries), 0, dtype=torch.long, device=queries.device)
        for some, vectors in self.blocks(None if among is None else among.nonzero()[:, 0]):
            photos = some.to(queries.device).expand(len(queries), -1)
            best = _best(torch.cat([best[0], queries @ vectors.T], 1), torch.cat([best[1], photos], 1), count)
        return best[0].cpu(), best[1].cpu()


def _best(cosines: Tensor, photos: Tensor, count: int) -> tuple[Tensor, Tensor]:
    cosines, places = cosines.topk(min(count, cosines.shape[1]))
    return cosines, photos.gather(1, places)
