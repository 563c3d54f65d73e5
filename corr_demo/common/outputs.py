"""Write results to the files that users name, without overwriting anything of theirs."""

import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Literal

from corr_demo.common.digests import file_digest
from corr_demo.common.marks import has_mark, leave_mark
from corr_demo.errors import CorrDemoError, first_line

Kind = Literal["answers", "audit", "background", "export", "figure", "labels", "matcher", "patch", "report", "results"]
"""A file is replaced only by one of its own kind."""


def is_replaceable(path: Path, kind: Kind) -> bool:
    """Return whether the path is free, an empty file, or an unedited output of this kind that corr-demo wrote."""
    if not path.exists():
        return True
    return path.is_file() and (not path.stat().st_size or has_mark(f"outputs-{kind}", file_digest(path)))


def check_output(path: Path, kind: Kind) -> None:
    """Raise if the path cannot take the output. Call this before the work starts, to fail early."""
    if not path.parent.is_dir():
        raise CorrDemoError(f"Cannot write {path}: there is no folder {path.parent}")
    if not is_replaceable(path, kind):
        raise CorrDemoError(
            f"{path} exists and holds something else, or was edited, or is from an earlier version or another machine; "
            "move it away, or choose another name"
        )


def write_output(path: Path, kind: Kind, content: bytes | Iterable[bytes]) -> None:
    """Write a result atomically, replacing only an earlier output of ours. All results are written through here."""
    check_output(path, kind)
    target = path.resolve()  # write through a symbolic link instead of replacing it
    partial = target.with_name(f".corr-demo-{secrets.token_hex(4)}.partial")
    try:
        write_durably(partial, [content] if isinstance(content, bytes) else content)
        leave_mark(f"outputs-{kind}", file_digest(partial))  # by hash, so a moved file is still recognised
        if not (is_replaceable(target, kind) and _replace(target, partial)):
            aside = partial.rename(next(each for each in numbered(target) if not each.exists()))
            raise CorrDemoError(f"{path} is in use, or was changed meanwhile, so the new one is {aside}")
    except OSError as error:
        raise CorrDemoError(f"Cannot write {path}: {first_line(error)}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_durably(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    """Write a new file and flush it to the disk, so that it can safely replace another."""
    with path.open("xb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def numbered[P: PurePath](path: P) -> Iterable[P]:
    """Yield the path, and then `answers-2.csv`, `answers-3.csv` and so on."""
    return (path.with_stem(f"{path.stem}-{number}") if number > 1 else path for number in count(1))


def _replace(target: Path, partial: Path) -> bool:
    """Move `partial` over `target`, keeping the target's permissions. Return False if the target is in use."""
    with suppress(OSError):  # the target may not exist, or its disk may not support permissions
        shutil.copymode(target, partial)
    try:
        partial.replace(target)
    except PermissionError:  # on Windows, a spreadsheet has it open
        return False
    return True
