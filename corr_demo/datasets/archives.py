"""Read a zip or tar file as a tree of folders. Nothing is unpacked, so no member can lead to a file outside it."""

import errno
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import IO

from tqdm import tqdm

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.images.photos import PackedFile

_LARGEST_MEMBER = 500_000_000  # bytes; even a small archive can claim to hold a file of any size
# Photos hardly compress, so a tar that unpacks to many times its size holds something else.
_MOST_EXPANSION, _FREE_BYTES = 50, 200_000_000
_UTF8_FLAG, _WINDOWS = 0x800, 0
_BACKSLASH = re.compile(r"(?<![\udc80-\udcff])\\")  # one after an undecoded byte may be half of a character
_LONGEST_END, _DEEPEST = 1 << 16, 64
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)

_Entry = tuple[str, Callable[[], bytes]]


def _missing() -> bytes:
    raise FileNotFoundError(errno.ENOENT, "the archive has no such file")


@dataclass(frozen=True, eq=False)
class Member(PackedFile):
    """A file or folder inside an archive, with the few methods of `Path` that listing photos needs."""

    name: str = ""
    parent: "Member | None" = field(default=None, repr=False)
    children: dict[str, "Member"] = field(default_factory=dict)

    def __truediv__(self, path: str) -> "Member":
        return reduce(Member._child, PurePosixPath(path).parts, self)

    def _child(self, name: str) -> "Member":
        return self.children.get(name) or Member(f"{self}/{name}", _missing, name, self)

    def iterdir(self) -> Iterator["Member"]:
        return iter(self.children.values())

    def is_dir(self) -> bool:
        return bool(self.children)

    def is_file(self) -> bool:
        return self.read_bytes is not _missing

    def is_symlink(self) -> bool:
        return False


def open_archive(path: Path, encoding: str | None = None) -> Member:
    """Return the archive's top folder. `encoding` is used for file names whose encoding the archive does not state."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError:
        raise CorrDemoError(f"There is no encoding called {encoding!r}; try gbk, cp932, cp866 or cp850") from None
    try:
        is_tar = tarfile.is_tarfile(path)
        if not is_tar and not zipfile.is_zipfile(path):
            raise CorrDemoError(f"{path} is not a folder, a table, or a whole zip or tar archive")
        entries = list(_tar_entries(path, encoding) if is_tar else _zip_entries(path, encoding))
    except (OSError, *_DAMAGE) as error:
        raise CorrDemoError(f"Cannot read the archive {path}: {first_line(error)}") from error
    top = Member(str(path), _missing)
    for name, read in entries:
        parts = PurePosixPath(_BACKSLASH.sub("/", name).lstrip("/")).parts
        if ".." in parts or not 0 < len(parts) <= _DEEPEST:
            raise CorrDemoError(f"{path} holds {name!r}, which is not a plain path inside it; pack it again")
        folder = top
        for part in parts[:-1]:
            folder = folder.children.setdefault(part, folder / part)
        folder.children[parts[-1]] = Member(f"{folder}/{parts[-1]}", read, parts[-1], folder)
    return top


def _zip_entries(path: Path, encoding: str | None) -> Iterator[_Entry]:
    """Yield each file's name with a function that reads it.

    A name's encoding is often undeclared: macOS then uses UTF-8, and Windows the code page of its country.
    """
    archive = zipfile.ZipFile(path)
    undeclared = {
        info: info.filename.encode("cp437")
        for info in archive.infolist()
        if not info.flag_bits & _UTF8_FLAG and info.filename == info.orig_filename.replace(os.sep, "/")
    }
    encoding = encoding or ("utf-8" if _are_utf8(undeclared) else "ascii")
    for info in archive.infolist():
        name = undeclared[info].decode(encoding, "surrogateescape") if info in undeclared else info.filename
        if not name.endswith(("/", "\\")):
            yield name, partial(_read, partial(archive.open, info), info.file_size)


def _are_utf8(names: Mapping[zipfile.ZipInfo, bytes]) -> bool:
    """Return whether the undeclared names are UTF-8.

    A few Chinese characters from Windows can be valid UTF-8 by chance, so names from Windows count only if they include
    a character of three or more bytes.
    """
    together = b"/".join(names.values())
    text = together.decode(errors="ignore")
    could_be_chance = any(info.create_system == _WINDOWS for info in names) and max(text, default="") < "\u0800"
    return text.encode() == together and not could_be_chance


def _tar_entries(path: Path, encoding: str | None) -> Iterator[_Entry]:
    """Yield each file's name with a function that reads it.

    A compressed tar can only be read from its start, so its files are copied to one temporary file. That file has no
    name, so a crash leaves nothing behind.
    """
    spool = TemporaryFile()  # noqa: SIM115  (it lives as long as the members do)
    readers: dict[str, Callable[[], bytes]] = {}

    def spooled(start: int, size: int) -> bytes:
        spool.seek(start)
        return spool.read(size)

    with (
        path.open("rb") as file,
        tqdm.wrapattr(file, "read", path.stat().st_size, desc="Reading", delay=1) as counted,
        tarfile.open(fileobj=counted, mode="r:*", encoding=encoding or "utf-8") as archive,
    ):
        unpacked, most = 0, _FREE_BYTES + _MOST_EXPANSION * path.stat().st_size
        for info in archive:
            if (unpacked := unpacked + tarfile.BLOCKSIZE + info.size) > most:
                raise ValueError(
                    f"it unpacks to over {_MOST_EXPANSION} times its size; if you trust it, unpack it yourself"
                )
            if info.isfile() and info.size <= _LARGEST_MEMBER and (member := archive.extractfile(info)):
                readers[info.name] = partial(spooled, spool.tell(), info.size)
                shutil.copyfileobj(member, spool)
            elif info.islnk() and info.linkname in readers:
                readers[info.name] = readers[info.linkname]
            elif not info.isdir():
                readers[info.name] = partial(_refuse, info.size)
        # tarfile stops silently at a bad header. A real end has only zeros left; reading them checks gzip's CRC too.
        rest = archive.fileobj.read(_LONGEST_END)
        if not 0 < len(rest) < _LONGEST_END or any(rest):
            raise ValueError("it is cut short or damaged")
    yield from readers.items()


def _read(open_member: Callable[[], IO[bytes]], size: int) -> bytes:
    if size > _LARGEST_MEMBER:
        return _refuse(size)
    try:
        with open_member() as member:
            return member.read(size)
    except _DAMAGE as error:
        raise OSError("it needs a password" if "password" in str(error) else first_line(error)) from error


def _refuse(size: int) -> bytes:
    raise OSError(f"it unpacks to {size // 10**6:,} MB" if size else "it is a link or a device, not a file")
