"""Share the cores between threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import torch
from threadpoolctl import threadpool_limits


def in_parallel[T](function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """Map a function in threads. This suits Pillow, which uses one core for each call and releases the GIL.

    The threads end with the call, so they never compete with a network or exist when ZeroGPU forks.
    """
    if len(columns[0]) <= 1:
        return list(map(function, *columns))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(function, *columns))


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep NumPy and SciPy to one thread. An optimiser calls them in turn with torch, and their pools would fight."""
    return threadpool_limits(1, "blas")
