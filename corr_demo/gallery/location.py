"""From what a user calls a gallery to a folder on this machine."""

import os
from functools import partial
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download

from corr_demo.bundled import STARTER_GALLERY
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.format import FILE_PATTERNS, MANIFEST
from corr_demo.hub import Address, downloading, is_address


def locate_gallery(gallery: str | os.PathLike[str] | None) -> Path:
    """A folder, "hf://owner/name[@revision]" (a Hub data set, cached), or nothing for the starter gallery."""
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
        # By commit first: by name, the client would forget the last whole copy before it has the next.
        if commit := _commit_of(address):
            download(revision=commit)
        folder = Path(str(download(revision=address.revision)))
    if not (folder / MANIFEST).is_file():
        raise CorrDemoError(f"{address} is not a gallery. If it holds labelled photos, `corr-demo build` takes it")
    return folder


def _commit_of(address: Address) -> str | None:
    try:
        return HfApi().dataset_info(address.repository, revision=address.revision, timeout=10).sha
    except Exception:  # the cache may do, and the download says why not
        return None
