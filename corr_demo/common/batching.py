"""Working on many photos at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def in_parallel(function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """`map` for Pillow, which uses one core a call and releases the interpreter's lock.

    The threads last for one call, so they neither compete with a network nor meet ZeroGPU's fork.
    """
    if len(columns[0]) <= 1:
        return list(map(function, *columns))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(function, *columns))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
