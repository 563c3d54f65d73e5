"""hf:// galleries and sources, through the real clients and a stand-in for the Hub on loopback."""

import io
import json
import os
import subprocess
import sys
import time

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants
from local_hub import READER
from photos import FISH, files

from corr_demo import CorrDemoError, Explainer
from corr_demo.gallery.location import locate_gallery


@pytest.fixture
def fish(hub, small_gallery):
    return hub.add("datasets/lab/fish", files(small_gallery))


@pytest.fixture
def command(hub):
    def run(*arguments, **variables):
        environment = os.environ | hub.variables | variables
        return subprocess.run(
            [sys.executable, "-m", "corr_demo", *arguments], env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.usefixtures("fish")
def test_a_hub_gallery_loads_with_progress_and_then_works_offline(command):
    explain = ("explain", FISH, "--json", "--gallery", "hf://lab/fish")
    online = command(*explain)
    assert json.loads(online.stdout)["label"] == "fish"
    assert "100%" in online.stderr
    assert command(*explain, HF_HUB_OFFLINE="1").stdout == online.stdout


@pytest.mark.usefixtures("fish")
def test_it_is_downloaded_once_and_outlasts_the_hub(hub, monkeypatch):
    folder, downloads = locate_gallery("hf://lab/fish"), len(hub.downloads)
    assert (locate_gallery("hf://datasets/lab/fish/"), len(hub.downloads)) == (folder, downloads)
    monkeypatch.setattr("local_hub._HubHandler.respond", lambda self: None)  # it hangs up
    assert locate_gallery("hf://lab/fish") == folder
    with pytest.raises(CorrDemoError, match="out of reach, and this machine has no whole copy"):
        locate_gallery("hf://lab/birds")


def test_a_revision_is_a_tag_or_a_commit(fish):
    fish.refs["v1"] = first = fish.refs["main"]
    fish.commit({"README.md": b"Withdrawn"})
    for revision in ("v1", first):
        assert len(Explainer.load(f"hf://lab/fish@{revision}").gallery) == 6
    with pytest.raises(CorrDemoError, match="hf://lab/fish is not a gallery"):
        Explainer.load("hf://lab/fish")
    with pytest.raises(CorrDemoError, match="hf://lab/fish@v2: it has no such revision"):
        Explainer.load("hf://lab/fish@v2")


def test_a_missing_hub_gallery_gets_one_line(command):
    failed = command("explain", FISH, "--gallery", "hf://lab/birds")
    assert failed.returncode == 1
    assert failed.stderr.startswith("Cannot download hf://lab/birds: there is no such data set, or it is private")
    assert failed.stderr.count("\n") == 1


def test_a_private_gallery_needs_a_token(fish, monkeypatch):
    fish.private = True
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(CorrDemoError, match="private and needs HF_TOKEN"):
        locate_gallery("hf://lab/fish")
    monkeypatch.setenv("HF_TOKEN", READER)
    assert Explainer.load("hf://lab/fish").explain(FISH).label == "fish"


@pytest.mark.usefixtures("fish")
def test_a_broken_download_is_named_and_the_next_one_completes_it(hub, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    hub.cut_short = "patches/"
    with pytest.raises(CorrDemoError, match="Cannot download hf://lab/fish"):
        Explainer.load("hf://lab/fish")
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(CorrDemoError, match="no whole copy"):
            Explainer.load("hf://lab/fish")
    hub.cut_short = None
    assert Explainer.load("hf://lab/fish").explain(FISH).label == "fish"
    assert hub.downloads.count("manifest.json") == 1


def test_a_broken_update_leaves_the_last_copy_for_offline_use(hub, fish, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    folder = locate_gallery("hf://lab/fish")
    fish.commit(fish.files | {"manifest.json": b"newer"})
    hub.cut_short = "manifest"
    with pytest.raises(CorrDemoError, match="Cannot download"):
        locate_gallery("hf://lab/fish")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate_gallery("hf://lab/fish") == folder


def test_nothing_but_a_gallerys_own_files_is_fetched(hub, fish, small_gallery):
    fish.commit(fish.files | dict.fromkeys(["fish.py", "matcher/model.pt", "index/../../../outside.json"], b"{}"))
    assert files(locate_gallery("hf://lab/fish")) == files(small_gallery)
    assert sorted(hub.downloads) == sorted(files(small_gallery))


def test_missing_weights_are_named(command, small_gallery, tmp_path):
    failed = command("explain", FISH, "--gallery", small_gallery, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert failed.stderr.startswith("Cannot download the weights timm/vit_small_patch14_dinov2.lvd142m")
    assert failed.stderr.count("\n") == 1


def parquet(images, **labels):
    names = datasets.ClassLabel(names=["fish", "n03481172"])
    features = datasets.Features({"img": datasets.Image()} | dict.fromkeys(labels, names))
    pq.write_table(pa.table({"img": images} | labels, features.arrow_schema), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def images(small_source):
    return [{"bytes": path.read_bytes(), "path": path.name} for path in sorted(small_source.glob("*/*"))]


def test_a_parquet_data_set_builds_and_evaluates(hub, command, images, gallery_copy):
    elsewhere = {"bytes": None, "path": str(FISH)}
    splits = {
        "data/train-00000-of-00001.parquet": parquet([*images, elsewhere], label=[0, 0, 0, 1, 1, 1, 0]),
        "data/test-00000-of-00001.parquet": parquet(images[:1], label=[-1]),
        "data/validation-00000-of-00001.parquet": parquet(images[2:4], label=[0, 1]),
    }
    hub.add("datasets/lab/photos", splits)
    built = command("build", "hf://lab/photos", "--out", gallery_copy)
    assert "embedded 0 new; skipped 1 unreadable" in built.stdout, built.stderr
    assert "row 6 of hf://lab/photos: the data set holds no bytes" in built.stderr
    gallery = Explainer.load(gallery_copy).gallery
    assert (gallery.classes, gallery.index.sources[0]) == ({"fish": 3, "hammer": 3}, "fish/0_fish_02.jpg")
    tested = command("evaluate", "hf://lab/photos", "--gallery", gallery_copy, "--method", "knn", HF_HUB_OFFLINE="1")
    assert "100.0% top-1 on 2 photos" in tested.stdout, tested.stderr


@pytest.fixture
def build(hub, run, monkeypatch, tmp_path):
    """Runs `build` in this process, with the datasets library turned to the local Hub."""
    endpoint = hub.variables["HF_ENDPOINT"]
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", endpoint)
    monkeypatch.setattr(datasets.config, "HUB_DATASETS_URL", endpoint + "/datasets/{repo_id}/resolve/{revision}/{path}")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "data-sets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda source: run("build", source, "--out", tmp_path / "gallery")


@pytest.mark.usefixtures("tiny")
def test_the_label_column_is_asked_for_where_there_are_two(hub, build, images):
    hub.add("datasets/lab/photos", {"train.parquet": parquet(images, fine=[0, 0, 0, 1, 1, 1], coarse=[0] * 6)})
    assert build("hf://lab/photos")[0].endswith("as hf://lab/photos#COLUMN. It has img, fine, coarse")
    assert "2 classes" in build("hf://lab/photos@main#fine")[1]


def test_a_missing_data_set_is_named(build):
    message, _, errors = build("hf://lab/photos")
    assert (errors + message).startswith("Cannot download hf://lab/photos: ")
    assert message.endswith("doesn't exist on the Hub or cannot be accessed.")


def test_without_the_extra_the_message_names_it(run, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert 'pip install ".[datasets]"' in run("build", "hf://lab/photos", "--out", tmp_path)[0]
