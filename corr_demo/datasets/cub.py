"""Download CUB-200-2011, the paper's bird data set, and read its tables."""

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
_RANGE_NOT_SATISFIABLE = 416  # the HTTP status for resuming a download that is already complete


def is_cub(folder: Folder) -> bool:
    return (folder / "train_test_split.txt").is_file()


def cub_sources(folder: Folder, split: Split) -> dict[str, str]:
    """Map the id of each image in a split to its path under `images`."""
    sources, in_training = (_read_id_table(folder / name) for name in ("images.txt", "train_test_split.txt"))
    if not sources or sources.keys() != in_training.keys():
        raise CorrDemoError(f"images.txt and train_test_split.txt in {folder} must list the same image ids")
    flag = "1" if split == "train" else "0"
    return {image_id: source for image_id, source in sources.items() if in_training[image_id] == flag}


def _read_id_table(path: Folder) -> dict[str, str]:
    try:
        lines = [line.strip() for line in path.read_bytes().decode("utf-8-sig").splitlines()]
        return dict(line.split(maxsplit=1) for line in lines if line)
    except (OSError, ValueError) as error:
        raise CorrDemoError(f"Cannot read {path} as lines of an image id and a value: {first_line(error)}") from error


def download_cub() -> Path:
    """Return the cached archive, downloading it first if needed. A download is kept only if its MD5 is right."""
    archive = cached_assets_path("corr-demo", "cub") / "CUB_200_2011.tgz"
    if archive.is_file():
        return archive
    print(f"Downloading CUB-200-2011 (1.1 GB, for research use) to {archive}", file=sys.stderr)
    partial = archive.with_suffix(".partial")
    try:
        with partial.open("ab") as file:
            http_get(URL, file, resume_size=file.tell(), tqdm_class=tqdm)
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        if status_of(error) != _RANGE_NOT_SATISFIABLE:
            raise CorrDemoError(
                f"Cannot download {URL}: {first_line(error)}. Run this again to resume, "
                "or fetch the file yourself and name it in place of cub"
            ) from error
    if (found := file_digest(partial, "md5")) != MD5:
        partial.unlink()
        raise CorrDemoError(f"The download from {URL} has the MD5 {found}, not {MD5}, and was deleted; try again")
    return partial.replace(archive)
