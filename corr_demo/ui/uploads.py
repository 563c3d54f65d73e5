"""Reads the photo that a visitor sent.

Handlers take the uploaded file itself, because Gradio's own decoding can drop the EXIF rotation, alpha and bit
depth, and answers a bad file with a traceback.
"""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

from gradio.processing_utils import save_base64_to_cache
from gradio.utils import get_upload_folder, is_in_or_equal
from pydantic import BaseModel

from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.editing.additions import Additions, with_focus
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.gallery import Gallery
from corr_demo.images.framing import Point
from corr_demo.images.photos import Photo, open_photo
from corr_demo.ui.workers import DECODING, NETWORKS, BusyError

MOST_POINTS = 225  # of a focus
_LONGEST_NAME = 120

Upload = dict[str, Any]
"""A file as Gradio's API clients describe it."""


class ChosenPhoto(BaseModel, frozen=True):
    """A photo as the page describes it: one that was uploaded, or an example."""

    upload: str = ""  # its path on the server
    name: str = ""  # its name on the visitor's machine
    example: str = ""

    @property
    def file_name(self) -> str:
        """Its name, made fit to be part of a source."""
        return "".join(filter(str.isprintable, PureWindowsPath(self.name).name))[-_LONGEST_NAME:]


class ExpiredUploadError(Exception):
    """The server no longer has a photo, so the browser has to send it again."""


class UnreadableUploadError(CorrDemoError):
    """Says which upload is no photo, so that the browser drops only that one."""

    def __init__(self, message: str, upload: str) -> None:
        super().__init__(message)
        self.upload = upload


def open_chosen(photo: ChosenPhoto) -> Photo:
    if not is_uploaded(photo.upload):
        raise ExpiredUploadError
    try:
        return open_upload({"path": photo.upload, "orig_name": photo.name})
    except BusyError:
        raise
    except CorrDemoError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            raise ExpiredUploadError from error
        raise UnreadableUploadError(str(error), photo.upload) from error


def addition_of(photo: ChosenPhoto, label: str, focus: Sequence[Point], gallery: Gallery) -> Additions:
    """Run a gallery's networks over an upload, so that it can be added."""
    decoded = with_focus(open_chosen(photo), focus, gallery)
    return NETWORKS(Additions.encode, [(LabelledPhoto(Path(photo.upload), photo.file_name, label), decoded)], gallery)


def is_uploaded(path: object) -> bool:
    return (
        isinstance(path, str) and "://" not in path and "\0" not in path and is_in_or_equal(path, get_upload_folder())
    )


def open_upload(upload: Upload | None) -> Photo:
    return DECODING(_open, upload or {})


def _open(upload: Upload) -> Photo:
    path, url, name = upload.get("path"), upload.get("url") or "", upload.get("orig_name")
    if url.startswith("data:"):
        return _open_data_url(url, name)
    if not path or not is_uploaded(path):
        raise CorrDemoError("No photo was uploaded. The server opens no URL or path: send the file itself")
    return open_photo(path, name=name or Path(path).name)


def _open_data_url(url: str, name: str | None) -> Photo:
    # Not in Gradio's cache, whose clean-up knows only the files that were uploaded to it.
    with TemporaryDirectory() as folder:
        try:
            path = Path(save_base64_to_cache(url, folder))
        except (ValueError, IndexError) as error:
            raise CorrDemoError("Cannot read the photo: its data URL is not valid base64") from error
        return open_photo(path, name=name or path.name)
