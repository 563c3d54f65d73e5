"""Reading what a visitor sent.

Handlers take the raw payload of `gr.Image`, because Gradio's own decoding can drop the EXIF rotation, alpha and bit
depth, and answers a bad file with a traceback.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gradio.processing_utils import save_base64_to_cache
from gradio.utils import get_upload_folder, is_in_or_equal

from corr_demo.errors import CorrDemoError
from corr_demo.images import Photo, open_photo

Upload = dict[str, Any]


def open_upload(upload: Upload | None) -> Photo:
    upload = upload or {}
    path, url, name = upload.get("path"), upload.get("url") or "", upload.get("orig_name")
    if url.startswith("data:"):
        return _open_data_url(url, name)
    # Gradio checks this only for payloads that call themselves files.
    if not path or not is_in_or_equal(path, get_upload_folder()):
        raise CorrDemoError("No photo was uploaded")
    return open_photo(path, name=name or Path(path).name)


def _open_data_url(url: str, name: str | None) -> Photo:
    # Not in Gradio's cache, whose clean-up knows only the files that were uploaded to it.
    with TemporaryDirectory() as folder:
        try:
            path = Path(save_base64_to_cache(url, folder))
        except (ValueError, IndexError) as error:
            raise CorrDemoError("Cannot read the photo: its data URL is not valid base64") from error
        return open_photo(path, name=name or path.name)
