"""Read the weight files that users supply."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from corr_demo.errors import CorrDemoError, first_line, naming_gpu_faults

# The iNaturalist backbone and pas_psi.pt may be in torch's first format, which it now reads only on trust.
PUBLISHED_MD5 = {"5cce3d554bc8e1e239b19321f692d9c5", "6b7b4d7bad7f89600fac340d6aa7708b"}


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load a checkpoint. Unless it is one of the published files, only tensors and plain values are allowed."""
    content = path.read_bytes()  # read once, so that what is loaded is what was hashed
    is_published = hashlib.md5(content).hexdigest() in PUBLISHED_MD5
    try:
        return dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=not is_published))
    except Exception as error:  # unpickling a stray file can fail in any way
        raise ValueError("it is not a checkpoint of plain tensors, saved by torch 1.6 or later") from error


@contextmanager
def reading(file: object, expected: str) -> Iterator[None]:
    """Turn errors inside the block into one that says why the file does not hold the `expected` weights."""
    try:
        with naming_gpu_faults():
            yield
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise CorrDemoError(f"{file} is not {expected}: {cause}") from error
