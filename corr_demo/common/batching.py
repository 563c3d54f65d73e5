"""Process many photos at once, in threads or in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import torch

T = TypeVar("T")


def in_parallel(function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """Map a function in threads. This suits Pillow, which uses one core for each call and releases the GIL.

    The threads end with the call, so they never compete with a network or exist when ZeroGPU forks.
    """
    if len(columns[0]) <= 1:
        return list(map(function, *columns))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(function, *columns))


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
