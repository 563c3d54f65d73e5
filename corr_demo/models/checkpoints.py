"""Read the weight files that users supply."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from corr_demo.errors import CorrDemoError, first_line


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load a checkpoint, allowing only tensors and plain values, so that no code in the file can run."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling a stray file can fail in any way
        raise ValueError("it is not a checkpoint of plain tensors") from error


@contextmanager
def reading(file: object, expected: str) -> Iterator[None]:
    """Turn errors inside the block into one that says why the file does not hold the `expected` weights."""
    try:
        yield
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise CorrDemoError(f"{file} is not {expected}: {cause}") from error
