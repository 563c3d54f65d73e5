"""Hold a unit vector for each photo, and search for the nearest ones."""

import sys
from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor

SMALL_GALLERY = 20_000  # scanning the vectors of this many photos takes only a few milliseconds
BLOCK = 2048

Read = Callable[[Tensor], Tensor]
"""A function from photos' numbers on the CPU, (B,), to their float32 vectors on the device, (B, D)."""


def can_compress() -> bool:
    """On macOS, faiss and torch each bring an OpenMP and crash each other, so there every search is exact."""
    return sys.platform != "darwin"


class Shortlister(Protocol):
    def __len__(self) -> int: ...

    def shortlist(self, queries: Tensor, count: int, among: Tensor | None) -> Tensor:
        """Return photos that should include each query's `count` nearest: (Q, more than count), padded with −1."""


class Renumbered:
    """Searches an index that was made before some edits. Photos that came later are always on the shortlist."""

    def __init__(self, index: Shortlister, searched: Tensor) -> None:
        """`searched` has each photo's number in the index, or −1."""
        self._index, self._is_new = index, searched < 0
        self._photos = torch.full([len(index) + 1], -1).index_put([searched], torch.arange(len(searched)))
        self._photos[-1] = -1  # the padding stays padding

    def __len__(self) -> int:
        return len(self._is_new)

    def shortlist(self, queries: Tensor, count: int, among: Tensor | None) -> Tensor:
        allowed = torch.ones_like(self._is_new) if among is None else among
        only = (allowed[self._photos] & (self._photos >= 0))[:-1]
        listed = self._photos[self._index.shortlist(queries, count, None if among is None else only)]
        if among is None and (listed >= 0).sum(1).min() < count:  # it was mostly removed photos
            listed = self._photos[self._index.shortlist(queries, count, only)]
        return torch.cat([listed, (self._is_new & allowed).nonzero().T.expand(len(queries), -1)], 1)


class Vectors:
    """The photos' vectors, which are searched exactly unless there is an `index`.

    They are held in memory if `hold` is true, or by default if they are few. Otherwise they are read as needed.
    """

    def __init__(self, read: Read, count: int, *, hold: bool | None = None, index: Shortlister | None = None) -> None:
        self._read, self._count, self._index, self._held = read, count, index, None
        if hold or (hold is None and count <= SMALL_GALLERY):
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

    def edited(self, read: Read, former: Tensor, index: Shortlister | None) -> "Vectors":
        """Return the vectors after an edit, given each photo's `former` number, or −1. Only new ones are read."""
        vectors = Vectors(read, len(former), hold=False, index=index)
        if self._held is not None:
            vectors._held = self._held if former.equal(torch.arange(len(self))) else self._held[former]
            if len(new := (former < 0).nonzero()[:, 0]):
                vectors._held[new] = read(new)
        return vectors

    def __getitem__(self, photos: Tensor) -> Tensor:
        """Return the photos' vectors: (...) → (..., D)."""
        flat = photos.flatten()
        return (self._read(flat) if self._held is None else self._held[flat]).view(*photos.shape, -1)

    def blocks(self, photos: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the `photos`, by default all of them, in blocks, each with its vectors."""
        return ((some, self[some]) for some in (torch.arange(len(self)) if photos is None else photos).split(BLOCK))

    def nearest(self, queries: Tensor, count: int, among: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each query's highest exact cosines, best first, and their photos: (Q, D) → two (Q, count) on the CPU.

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
