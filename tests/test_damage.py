"""Damage in the middle of a gallery's files changes no answer, and a rebuild repairs it."""

import json
import random
import shutil

import pytest
from photos import FISH, files
from safetensors.numpy import load
from seeded import DATA

from corr_demo import CorrDemoError, Explainer, build_gallery, publish
from corr_demo.gallery.checksums import damaged_files
from corr_demo.gallery.format import Manifest, part_with
from corr_demo.gallery.location import locate_gallery

pytestmark = pytest.mark.usefixtures("tiny")
ZEROS, NOISE, ONE_BYTE = bytes(16384), random.Random(0).randbytes(16384), b"U"


@pytest.fixture
def unbatched(small_source, tmp_path, monkeypatch):
    """A batch's size changes its rounding. Without batches, a repair gives back the very same features."""
    monkeypatch.setattr("corr_demo.models.runtime.Runtime.batch_size", 1)
    return build_gallery(small_source, tmp_path / "gallery").folder


def damage(folder, part, content):
    path = next((folder / part).iterdir())
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 5)
        file.write(content)


def overwrite(folder, key, content):
    """The start of one tensor."""
    tensors = load((path := next((folder / part_with(key)).iterdir())).read_bytes())
    original = tensors[key].tobytes()
    changed = (content + original[len(content) :])[: len(original)]
    path.write_bytes(path.read_bytes().replace(original, changed, 1))


def as_format_4(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["k"]
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 4}))
    shutil.rmtree(folder / "checksums")


@pytest.mark.parametrize(
    ("version", "part", "content"),
    [
        (5, "patches", ZEROS),
        (5, "patches", NOISE),
        (5, "descriptions", ONE_BYTE),
        (5, "photos", ONE_BYTE),
        (4, "patches", ZEROS),
        (4, "patches", NOISE),
        (4, "descriptions", NOISE),
    ],
    ids=lambda value: {ZEROS: "zeros", NOISE: "noise"}.get(value),
)
def test_it_is_found_before_it_is_used_and_a_rebuild_repairs_it(small_source, unbatched, version, part, content):
    if version == 4:
        as_format_4(unbatched)
    explainer = Explainer.load(unbatched)
    before = explainer.explain(query := explainer.embed(FISH))
    damage(unbatched, part, content)
    with pytest.raises(CorrDemoError, match=f"damaged: a file in {part} has been changed. Building it again"):
        Explainer.load(unbatched).explain(query)
    assert 1 <= build_gallery(small_source, unbatched).embedded <= 2
    assert not any(damaged_files(unbatched, Manifest.read(unbatched)))
    assert Explainer.load(unbatched).explain(query) == before


def test_it_is_found_in_a_gallery_that_is_open_and_ends_a_batch(gallery_copy, run, tmp_path):
    explainer = Explainer.load(gallery_copy)
    explainer.explain(FISH)
    damage(gallery_copy, "patches", ONE_BYTE)
    with pytest.raises(CorrDemoError, match="damaged"):
        explainer.explain(FISH)
    assert "damaged" in run("explain", FISH, FISH, "--gallery", gallery_copy, "--out", tmp_path / "a.csv")[0]
    with pytest.raises(CorrDemoError, match="damaged"):
        publish(gallery_copy, "lab/fish", dry_run=tmp_path / "upload")
    assert [each.name for each in tmp_path.iterdir()] == ["gallery"]


@pytest.mark.parametrize(
    ("version", "key", "content"),
    [
        (1, "patches", bytes(16000)),
        *((2, key, b"text" * 128) for key in ("embeddings", "scales", "attention", "descriptions", "sizes")),
        (2, "patches", b"\xff" * 16000),
        (2, "jpegs", NOISE[:4096]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_an_earlier_format_is_checked_by_what_a_build_can_write(version, key, content, tmp_path):
    folder = shutil.copytree(DATA / f"gallery-format-{version}", tmp_path / "gallery")
    assert not any(damaged_files(folder, Manifest.read(folder)))
    overwrite(folder, key, content)
    assert any(damaged_files(folder, Manifest.read(folder)))


def test_damage_to_the_photos_hashes_is_repaired_unasked(small_source, gallery_copy):
    overwrite(gallery_copy, "sha256", NOISE)
    built = build_gallery(small_source, gallery_copy)
    assert (built.embedded, built.removed) == (6, 0)


def test_lost_checksums_cost_no_photo(small_source, small_gallery, gallery_copy):
    next(gallery_copy.glob("checksums/*")).write_text("?")
    with pytest.raises(CorrDemoError, match="damaged"):
        Explainer.load(gallery_copy)
    assert build_gallery(small_source, gallery_copy).embedded == 0
    assert files(gallery_copy) == files(small_gallery)


def test_a_download_is_checked_once_and_a_damaged_file_is_fetched_again(hub, small_gallery, monkeypatch):
    hub.add("datasets/lab/fish", files(small_gallery))
    folder = locate_gallery("hf://lab/fish")
    with monkeypatch.context() as patch:
        patch.setattr("corr_demo.gallery.location.damaged_files", None)
        assert locate_gallery("hf://lab/fish") == folder
    damage(folder, "patches", ZEROS)
    with pytest.raises(CorrDemoError, match="hf://lab/fish has damaged files"):
        locate_gallery("hf://lab/fish")
    assert files(locate_gallery("hf://lab/fish")) == files(small_gallery)


def test_a_gallery_that_is_damaged_on_the_hub_is_refused(hub, gallery_copy):
    damage(gallery_copy, "descriptions", ONE_BYTE)
    hub.add("datasets/lab/fish", files(gallery_copy))
    for _ in range(2):
        with pytest.raises(CorrDemoError, match="has damaged files"):
            locate_gallery("hf://lab/fish")
