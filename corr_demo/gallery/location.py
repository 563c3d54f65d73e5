"""From what a user calls a gallery to a folder on this machine."""

import os
from pathlib import Path

from huggingface_hub import snapshot_download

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
    with downloading(address):
        folder = Path(
            snapshot_download(
                address.repository, repo_type="dataset", revision=address.revision, allow_patterns=FILE_PATTERNS
            )
        )
    if not (folder / MANIFEST).is_file():
        raise CorrDemoError(f"{address} is not a gallery. If it holds labelled photos, `corr-demo build` takes it")
    return folder
