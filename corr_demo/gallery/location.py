"""Turn the name that a user gives for a gallery into a folder on this machine."""

import fnmatch
import glob
import os
import zlib
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile, is_zipfile

from huggingface_hub import HfApi, cached_assets_path, constants, snapshot_download

from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.common.digests import digest, file_digest
from corr_demo.common.hub import Address, downloading, is_address
from corr_demo.common.marks import has_mark, leave_mark
from corr_demo.errors import CorrDemoError, DamagedGalleryError, first_line
from corr_demo.gallery.checksums import UNREADABLE, damaged_files
from corr_demo.gallery.disk import DiskGallery
from corr_demo.gallery.format import FILE_PATTERNS, MANIFEST, Manifest
from corr_demo.gallery.gallery import Gallery

_CHECKED, _UNZIPPED = "checked-downloads", "unzipped-galleries"


def locate_gallery(gallery: str | os.PathLike[str] | None) -> Path:
    """Return a gallery's local folder, given that, a zip of it, "hf://owner/name[@revision]", or None (the starter)."""
    if not gallery:
        return STARTER_GALLERY
    if is_address(os.fspath(gallery)):
        return _download(Address.parse(os.fspath(gallery)))
    folder = Path(gallery).expanduser()
    if folder.is_file() and is_zipfile(folder):
        return _unzipped(folder)
    if not folder.is_dir():
        raise CorrDemoError(f"No gallery folder at {folder}")
    return folder


def own_folder(gallery: Gallery) -> Path | None:
    """Return a gallery's folder, unless it is in memory, ships with the package, or is a copy in a cache."""
    if not isinstance(gallery, DiskGallery):
        return None
    folder = gallery.folder.resolve()
    is_cached = folder.is_relative_to(Path(constants.HF_HUB_CACHE).resolve()) or folder.parent.name == _UNZIPPED
    return None if is_cached or folder == STARTER_GALLERY.resolve() else folder


def _unzipped(path: Path) -> Path:
    """Unpack a zipped gallery into the cache, once. Only a gallery's own files are taken."""
    if not (folder := cached_assets_path("corr-demo", "galleries", _UNZIPPED) / file_digest(path)).exists():
        try:
            with ZipFile(path) as archive, TemporaryDirectory(dir=folder.parent) as work:
                tops = [each.removesuffix(MANIFEST) for each in archive.namelist() if Path(each).name == MANIFEST]
                if len(tops) != 1:
                    raise CorrDemoError(f"{path} is not one gallery. If it holds photos, `corr-demo build` takes it")
                own = (fnmatch.filter(archive.namelist(), glob.escape(tops[0]) + each) for each in FILE_PATTERNS)
                archive.extractall(unpacked := Path(work, "gallery"), chain.from_iterable(own))
                with suppress(OSError):  # another program has just done the same
                    next(unpacked.rglob(MANIFEST)).parent.rename(folder)
        except (BadZipFile, RuntimeError, zlib.error) as error:
            raise CorrDemoError(f"Cannot unpack {path}: {first_line(error)}") from error
    return folder


def _download(address: Address) -> Path:
    download = partial(snapshot_download, address.repository, repo_type="dataset", allow_patterns=FILE_PATTERNS)
    with downloading(address):
        # Download by commit first. Given a branch, the client would forget its last whole copy before it has the next.
        if commit := _commit_of(address):
            download(revision=commit)
        folder = Path(str(download(revision=address.revision)))
    if not (folder / MANIFEST).is_file():
        raise CorrDemoError(f"{address} is not a gallery. If it holds labelled photos, `corr-demo build` takes it")
    _check_download(folder, address)
    return folder


def _check_download(folder: Path, address: Address) -> None:
    """Check a download for damage. It is read in full once, and again only after one of its files has changed."""
    try:
        manifest = Manifest.read(folder)
        files = [(path, path.stat().st_mtime_ns) for path in sorted(manifest.files(folder))]
    except (*UNREADABLE, AttributeError, TypeError):
        return  # opening it will say what is wrong
    if has_mark(_CHECKED, state := digest(repr(files).encode())):
        return
    if damaged := list(damaged_files(folder, manifest)):
        for path in damaged:  # so that the client fetches them again
            path.resolve().unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        raise DamagedGalleryError(
            f"The copy of {address} has damaged files, such as {damaged[0].name}. Run this again to download them "
            "afresh. If it is damaged on the Hub, its owner has to build and publish it again"
        )
    leave_mark(_CHECKED, state)


def _commit_of(address: Address) -> str | None:
    try:
        return HfApi().dataset_info(address.repository, revision=address.revision, timeout=10).sha
    except Exception:  # a cached copy may be enough; if not, the download reports the problem
        return None
