"""Prefetch rows of memory-mapped files, which would otherwise be read from the disk one after another."""

import ctypes
import mmap
import sys
from collections.abc import Iterable

from torch import Tensor

if sys.platform != "win32":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def read_ahead(tensors: Iterable[Tensor]) -> None:
    """Ask the system to load all the tensors' pages at once. This is only a hint, and does nothing on Windows."""
    if sys.platform != "win32":
        for tensor in tensors:
            lead = tensor.data_ptr() % mmap.PAGESIZE
            _madvise(tensor.data_ptr() - lead, lead + tensor.nbytes, mmap.MADV_WILLNEED)
