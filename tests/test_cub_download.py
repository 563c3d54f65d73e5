"""`build cub`, with a small archive in CUB's layout on a local server."""

import hashlib
import shutil
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from serving import Handler, listening

from corr_demo import CorrDemoError, Explainer
from corr_demo.datasets import cub

pytestmark = pytest.mark.usefixtures("tiny")


@pytest.fixture
def site(small_source, tmp_path, monkeypatch):
    top = tmp_path / "packed/CUB_200_2011"
    for number, label in enumerate(("fish", "windmill"), 1):
        shutil.copytree(small_source / label, top / f"images/00{number}.Big_{label}")
    photos = list(enumerate(sorted(path.relative_to(top / "images") for path in top.glob("images/*/*"))))
    (top / "images.txt").write_text("".join(f"{number} {path}\n" for number, path in photos))
    (top / "train_test_split.txt").write_text("".join(f"{number} {int(number % 3 > 0)}\n" for number, _ in photos))
    (top.parent / "attributes.txt").touch()
    content = (tmp_path / shutil.make_archive(tmp_path / "packed", "gztar", top.parent)).read_bytes()
    site = SimpleNamespace(content=content, ranges=[], breaks_after=None, is_down=False)

    class Site(Handler):
        def respond(self):
            assert "Authorization" not in self.headers
            site.ranges.append(self.headers.get("Range"))
            if site.is_down:
                return self.answer(404)
            site.is_down = site.breaks_after is not None
            return self.send_range(site.content, stop_at=site.breaks_after)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    monkeypatch.setattr(cub, "MD5", hashlib.md5(content).hexdigest())
    with listening(Site) as address:
        monkeypatch.setattr(cub, "URL", f"{address}/CUB_200_2011.tgz")
        yield site


def test_it_downloads_once_builds_the_training_split_and_evaluates_the_rest(site, gallery_copy, run):
    code, _, err = run("build", "cub", "--out", gallery_copy)
    assert not code
    assert "CUB_200_2011.tgz: 100%" in err
    assert Explainer.load(gallery_copy).gallery.classes == {"Big fish": 2, "Big windmill": 2}
    assert "on 2 photos" in run("evaluate", "cub", "--gallery", gallery_copy, "--method", "knn")[1]
    assert site.ranges == [None]


def test_a_broken_download_resumes(site, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    site.breaks_after = 20_000
    with pytest.raises(CorrDemoError, match=r"Cannot download .* Run this again to resume"):
        cub.download_cub()
    site.breaks_after, site.is_down = None, False
    assert cub.download_cub().read_bytes() == site.content
    assert site.ranges[-1] == "bytes=20000-"


def test_a_download_that_was_whole_but_unchecked_is_kept(site):
    archive = cub.download_cub()
    archive.rename(archive.with_suffix(".partial"))
    assert cub.download_cub().read_bytes() == site.content
    assert site.ranges == [None, f"bytes={len(site.content)}-"]


def test_a_wrong_md5_builds_nothing_and_keeps_nothing(site, tmp_path, run):
    site.content = b"<html>Down for maintenance</html>"
    assert f"not {cub.MD5}, and was deleted" in run("build", "cub", "--out", "birds")[0]
    assert not (tmp_path / "birds").exists()
    assert not list(tmp_path.glob("cache/**/CUB*"))


def test_a_folder_called_cub_needs_no_download(site, small_source, gallery_copy, run):
    shutil.copytree(small_source, "cub")
    assert "6 photos" in run("build", "cub", "--out", gallery_copy)[1]
    assert not site.ranges
