"""Writing results to the files that users name, without ever losing what was there."""

import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

from corr_demo.common.digests import file_digest
from corr_demo.common.marks import has_mark, leave_mark
from corr_demo.errors import CorrDemoError, first_line

Kind = Literal["answers", "audit", "export", "figure", "matcher", "patch", "report", "results"]
"""A file is replaced only by one of its own kind."""


def is_replaceable(path: Path, kind: Kind) -> bool:
    """Whether there is nothing at the path, or only an output of ours that nobody has changed."""
    if not path.exists():
        return True
    return path.is_file() and (not path.stat().st_size or has_mark(f"outputs-{kind}", file_digest(path)))


def check_output(path: Path, kind: Kind) -> None:
    """What can be known before the work starts."""
    if not path.parent.is_dir():
        raise CorrDemoError(f"Cannot write {path}: there is no folder {path.parent}")
    if not is_replaceable(path, kind):
        raise CorrDemoError(
            f"{path} exists and holds something else, or was edited, or is from an earlier version or another machine; "
            "move it away, or choose another name"
        )


def write_output(path: Path, kind: Kind, content: bytes | Iterable[bytes]) -> None:
    """Every result goes to its file through here. It replaces only our own, and only once the new one is whole."""
    check_output(path, kind)
    target = path.resolve()  # so that a link stays one
    partial = target.with_name(f".corr-demo-{secrets.token_hex(4)}.partial")
    try:
        write_durably(partial, [content] if isinstance(content, bytes) else content)
        leave_mark(f"outputs-{kind}", file_digest(partial))  # by content, so that it may be moved but not edited
        if not (is_replaceable(target, kind) and _replace(target, partial)):
            aside = partial.rename(next(each for each in numbered(target) if not each.exists()))
            raise CorrDemoError(f"{path} is in use, or was changed meanwhile, so the new one is {aside}")
    except OSError as error:
        raise CorrDemoError(f"Cannot write {path}: {first_line(error)}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_durably(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """To a new file, which is on the disk before it can take another's place."""
    with path.open("xb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def numbered(path: Path) -> Iterable[Path]:
    """The path, and then `answers-2.csv`, `answers-3.csv` and so on."""
    return (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))


def _replace(target: Path, partial: Path) -> bool:
    with suppress(OSError):  # it may be new, or on a disk without permissions
        shutil.copymode(target, partial)
    try:
        partial.replace(target)
    except PermissionError:  # on Windows, a spreadsheet has it open
        return False
    return True
