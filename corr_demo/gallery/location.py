"""Turn the name that a user gives for a gallery into a folder on this machine."""

import os
from functools import partial
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.common.digests import digest
from corr_demo.common.hub import Address, downloading, is_address
from corr_demo.common.marks import has_mark, leave_mark
from corr_demo.errors import CorrDemoError, DamagedGalleryError
from corr_demo.gallery.checksums import UNREADABLE, damaged_files
from corr_demo.gallery.format import FILE_PATTERNS, MANIFEST, Manifest

_CHECKED = "checked-downloads"


def locate_gallery(gallery: str | os.PathLike[str] | None) -> Path:
    """Return a gallery's local folder, given a path, "hf://owner/name[@revision]", or None for the starter gallery."""
    if not gallery:
        return STARTER_GALLERY
    if is_address(os.fspath(gallery)):
        return _download(Address.parse(os.fspath(gallery)))
    folder = Path(gallery).expanduser()
    if not folder.is_dir():
        raise CorrDemoError(f"No gallery folder at {folder}")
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
