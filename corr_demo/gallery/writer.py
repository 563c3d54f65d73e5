"""Write a gallery so that a crash at any moment leaves the previous one whole."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import save

from corr_demo.common.digests import digest, file_digest
from corr_demo.common.outputs import write_durably
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.checksums import UNREADABLE, Checksums
from corr_demo.gallery.format import (
    MANIFEST,
    SUFFIXES,
    Manifest,
    file_path,
    is_built,
    load_shard,
    own_files,
    part_with,
    shard_name,
    shard_parts,
)
from corr_demo.gallery.shards import Shard, hashes_in
from corr_demo.gallery.vectors import Vectors

_PARTIAL, _LOCK = ".partial", ".lock"
_PATIENCE = 5  # seconds, which outlasts the saving of an edit


class FinishedShard(NamedTuple):
    """A shard that an earlier build wrote."""

    name: str
    shard: Shard
    hashes: list[str]  # the content hash of each photo
    intact: dict[str, int]  # the row of each photo that is undamaged


class GalleryWriter:
    """Writes a gallery under a lock. `fingerprint` identifies the networks, so that only their features are reused."""

    def __init__(self, folder: Path, fingerprint: str, *, patches: bool = True) -> None:
        self._folder, self.fingerprint, self.patches = folder, fingerprint, patches
        self._lock = FileLock(folder / _LOCK, timeout=_PATIENCE)

    def __enter__(self) -> "GalleryWriter":
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout as error:
            raise CorrDemoError(f"Another build is writing to {self._folder}; wait for it to end") from error
        return self

    def __exit__(self, *_: object) -> None:
        (self._folder / _PARTIAL).unlink(missing_ok=True)
        with suppress(PermissionError):  # Windows removes it on release
            (self._folder / _LOCK).unlink()
        self._lock.release()

    def add(self, kind: str, content: bytes | memoryview) -> str:
        """Store a file under its hash, and return that name."""
        self._write(file_path(self._folder, kind, name := digest(content)), content)
        return name

    def add_shard(self, shard: Shard) -> str:
        name = shard_name(self.fingerprint, hashes_in(shard), patches=self.patches)
        self.add_checksums(name, shard)  # written first, so that a shard never exists without them
        for part in shard_parts(self.patches):
            tensors = {key: tensor for key, tensor in shard.items() if part_with(key) == part}
            self._write(file_path(self._folder, part, name), save(tensors))
        return name

    def add_checksums(self, name: str, shard: Shard) -> None:
        self._write(file_path(self._folder, "checksums", name), Checksums(name, shard).serialise())

    def add_search(self, vectors: Vectors) -> str:
        """Store a compressed index of the vectors, and return its name."""
        from corr_demo.gallery.compression import compress

        return self.add("search", compress(vectors))

    def finished_shards(self, first: Sequence[str]) -> Iterator[FinishedShard]:
        """Yield the shards that earlier builds with the same networks left, if they have all that this build stores.

        Those named `first` come first, so that a rebuild which changes nothing writes the same index.
        """
        for name in dict.fromkeys([*first, *sorted(path.stem for path in self._folder.glob("photos/*.safetensors"))]):
            with suppress(*UNREADABLE):  # incomplete or damaged, so its photos are embedded again
                patches = self.patches or file_path(self._folder, "descriptions", name).exists()
                shard = load_shard(self._folder, name, patches=patches)
                if name == shard_name(self.fingerprint, hashes := hashes_in(shard), patches=patches):
                    checksums = self._checksums_of(name, shard)
                    intact = {content: row for row, content in enumerate(hashes) if not checksums.damaged_parts(row)}
                    yield FinishedShard(name, shard, hashes, intact)

    def commit(self, manifest: Manifest) -> None:
        """Switch to the new gallery in one step, then drop the files that only the old one used."""
        for kind in SUFFIXES:
            _flush_names(self._folder / kind)
        self._write(self._folder / MANIFEST, manifest.serialise())
        _flush_names(self._folder)
        self.keep_only(manifest.files(self._folder))

    def keep_only(self, files: set[Path]) -> None:
        unused = set(own_files(self._folder)) - files
        for path in unused:
            with suppress(PermissionError):  # Windows keeps a file that a reader has mapped
                path.unlink()
        if any(path.exists() for path in unused):
            print(
                "Another program has the former gallery open; the next build or edit deletes its files", file=sys.stderr
            )

    def _checksums_of(self, name: str, shard: Shard) -> Checksums:
        try:
            return Checksums.load(self._folder, name, shard, recorded=True)
        except (OSError, SafetensorError):  # formats 1 to 4 have no checksums
            return Checksums(name, shard)

    def _write(self, path: Path, content: bytes | memoryview) -> None:
        if path.is_file() and not path.is_symlink() and file_digest(path) == digest(content):
            return  # a reader may have it mapped, and Windows would then refuse to replace it
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._folder / _PARTIAL
        partial.unlink(missing_ok=True)  # in a gallery from elsewhere it could be a link
        write_durably(partial, [content])
        partial.replace(path)


def _flush_names(folder: Path) -> None:
    """Make a folder's entries outlast a power cut, on the systems where a folder can be opened."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_destination(folder: Path) -> Manifest | None:
    """Return the manifest of the gallery in the folder, if it has one. Raise if a build may not write there.

    A build may write to a new or empty folder, to a gallery, or to what an interrupted build left.
    """
    if (folder / MANIFEST).is_file():
        try:
            return Manifest.read(folder)
        except (AttributeError, KeyError, TypeError, ValueError):
            usable = is_built(folder)  # a gallery whose manifest is damaged
    elif folder.is_dir():
        own = set(own_files(folder))
        usable = all(
            path in own or path.name.startswith(".") or path.relative_to(folder).as_posix() in SUFFIXES
            for path in folder.rglob("*")
        )
    else:
        usable = not folder.exists()
    if not usable:
        raise CorrDemoError(f"{folder} exists and is not a gallery; choose another place for the gallery")
    return None
