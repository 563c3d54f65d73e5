"""The errors that users are meant to read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class CorrDemoError(Exception):
    """Bad input or a missing resource. The message is one line that names the cause."""


class NoLabelsError(CorrDemoError):
    """A folder or table gives no labels, though another part of the source may."""


class UnclearLabelsError(NoLabelsError):
    """A folder or table may have labels, and the message says how to name the source so that they are used."""


class DamagedGalleryError(CorrDemoError):
    """A gallery's files are not as they were written, so no answer from it can be trusted."""


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, to quote inside one of our messages."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0]


@contextmanager
def naming_gpu_faults() -> Iterator[None]:
    """Say that the GPU is at fault if it is. torch raises the same type of error as it does for a damaged file."""
    try:
        yield
    except RuntimeError as error:
        if not re.match(r"CUDA|cuDNN|HIP|.*\bMPS\b", words := first_line(error)):
            raise
        cause = "has too little free memory" if "out of memory" in words else f"failed ({words})"
        raise CorrDemoError(f'The GPU {cause}. To use the CPU, pass --device cpu, or device="cpu"') from error


def choose[T](kind: str, name: str, options: Mapping[str, T]) -> T:
    """Return the option called `name`, in any letter case, or raise an error that lists the options."""
    for key, option in options.items():
        if key.lower() == str(name).strip().lower():
            return option
    raise CorrDemoError(f"Unknown {kind} {name!r}; choose from {', '.join(options)}")
