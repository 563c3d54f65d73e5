"""CUB-200-2011, the paper's birds: its tables, and its download."""

import sys
from pathlib import Path

from huggingface_hub import cached_assets_path
from huggingface_hub.file_download import http_get
from tqdm import tqdm

from corr_demo.common.digests import file_digest
from corr_demo.common.hub import status_of
from corr_demo.datasets.photos import Folder
from corr_demo.datasets.splits import Split
from corr_demo.errors import CorrDemoError, first_line

URL = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
MD5 = "97eceeb196236b17998738112f37df78"
_NOTHING_LEFT = 416  # HTTP's answer to a range that starts at the end


def is_cub(folder: Folder) -> bool:
    return (folder / "train_test_split.txt").is_file()


def cub_sources(folder: Folder, split: Split) -> dict[str, str]:
    """CUB's image ids in one split, each with its path under `images`."""
    sources, in_training = (_table(folder / name) for name in ("images.txt", "train_test_split.txt"))
    if not sources or sources.keys() != in_training.keys():
        raise CorrDemoError(f"images.txt and train_test_split.txt in {folder} must list the same image ids")
    flag = "1" if split == "train" else "0"
    return {image_id: source for image_id, source in sources.items() if in_training[image_id] == flag}


def _table(path: Folder) -> dict[str, str]:
    try:
        lines = [line.strip() for line in path.read_bytes().decode("utf-8-sig").splitlines()]
        return dict(line.split(maxsplit=1) for line in lines if line)
    except (OSError, ValueError) as error:
        raise CorrDemoError(f"Cannot read {path} as lines of an image id and a value: {first_line(error)}") from error


def download_cub() -> Path:
    """The archive, from the cache. It gets its name there only once its MD5 is right."""
    archive = cached_assets_path("corr-demo", "cub") / "CUB_200_2011.tgz"
    if archive.is_file():
        return archive
    print(f"Downloading CUB-200-2011 (1.1 GB, for research use) to {archive}", file=sys.stderr)
    partial = archive.with_suffix(".partial")
    try:
        with partial.open("ab") as file:
            http_get(URL, file, resume_size=file.tell(), tqdm_class=tqdm)
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        if status_of(error) != _NOTHING_LEFT:
            raise CorrDemoError(
                f"Cannot download {URL}: {first_line(error)}. Run this again to resume, "
                "or fetch the file yourself and name it in place of cub"
            ) from error
    if (found := file_digest(partial, "md5")) != MD5:
        partial.unlink()
        raise CorrDemoError(f"The download from {URL} has the MD5 {found}, not {MD5}, and was deleted; try again")
    return partial.replace(archive)
