"""Rows of mapped files that the system has not cached are otherwise read from the disk one after another."""

import ctypes
import mmap
import sys
from collections.abc import Iterable

from torch import Tensor

if sys.platform != "win32":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def read_ahead(tensors: Iterable[Tensor]) -> None:
    """Asks for all their pages at once. It is only a hint, and Windows takes none."""
    if sys.platform != "win32":
        for tensor in tensors:
            lead = tensor.data_ptr() % mmap.PAGESIZE
            _madvise(tensor.data_ptr() - lead, lead + tensor.nbytes, mmap.MADV_WILLNEED)
