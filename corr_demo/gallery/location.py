"""From what a user calls a gallery to a folder on this machine."""

import os
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import RepositoryNotFoundError

from corr_demo.bundled import STARTER_GALLERY
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.format import MANIFEST, SUFFIXES

_HUB_PREFIX = "hf://"


def locate_gallery(gallery: str | os.PathLike[str] | None) -> Path:
    """A folder, "hf://owner/name" (a Hub data set, downloaded once), or nothing for the starter gallery."""
    if not gallery:
        return STARTER_GALLERY
    if isinstance(gallery, str) and gallery.startswith(_HUB_PREFIX):
        return _download(gallery)
    folder = Path(gallery).expanduser()
    if not folder.is_dir():
        raise CorrDemoError(f"No gallery folder at {folder}")
    return folder


def _download(address: str) -> Path:
    repository = address.removeprefix(_HUB_PREFIX).removeprefix("datasets/").rstrip("/")
    patterns = [MANIFEST, *(f"{kind}/*{suffix}" for kind, suffix in SUFFIXES.items())]
    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    except RepositoryNotFoundError as error:
        raise CorrDemoError(f"No gallery at {address}: there is no such data set, or it needs an HF_TOKEN") from error
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        raise CorrDemoError(f"Cannot download {address}: {first_line(error)}") from error
