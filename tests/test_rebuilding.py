"""A rebuild loses no photo unasked, keeps the owner's choices, and disturbs no reader."""

import io
import json
import shutil
from pathlib import Path

import pytest
from photos import FISH, STARTER, WINDMILL, files
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from seeded import DATA

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.building.choices import settle_choices
from corr_demo.common.bundled import MATCHER_WEIGHTS, STARTER_GALLERY
from corr_demo.gallery import disk
from corr_demo.gallery.format import Manifest
from corr_demo.models.runtime import Runtime
from corr_demo.persistence import load_classifier

pytestmark = pytest.mark.usefixtures("tiny")
CPU = Runtime.choose("cpu")


@pytest.fixture
def other(small_source, tmp_path):
    """Unrelated photos under the same classes and names."""
    other = shutil.copytree(small_source, tmp_path / "other")
    for photo, bird in zip(sorted(other.glob("*/*")), sorted(STARTER.glob("bird/*")), strict=False):
        shutil.copy(bird, photo)
    return other


def test_another_source_replaces_a_gallery_only_when_that_is_allowed(other, gallery_copy, run, embedded):
    before = files(gallery_copy)
    message, _, err = run("build", other, "--out", gallery_copy)
    assert "would remove 6 of the 6 photos" in message
    assert "fish/fish_02.jpg" in message
    assert "--allow-removal" in message
    assert err.startswith(f"Found 6 photos in 2 classes (fish, windmill) by the class folders in {other}")
    assert (files(gallery_copy), embedded) == (before, [])
    assert "embedded 6 new; removed 6" in run("build", other, "--out", gallery_copy, "--allow-removal")[1]


@pytest.mark.parametrize(("typed", "photos"), [("n", 6), ("", 6), ("y", 2)])
def test_a_person_at_a_terminal_is_asked(source_copy, gallery_copy, run, monkeypatch, typed, photos):
    for photo in [*sorted(source_copy.glob("fish/*"))[1:], *sorted(source_copy.glob("windmill/*"))[1:]]:
        photo.unlink()
    monkeypatch.setattr("sys.stdin", keyboard := io.StringIO(f"{typed}\n" if typed else ""))
    keyboard.isatty = lambda: True
    assert "would remove 4 of the 6 photos" in run("build", source_copy, "--out", gallery_copy)[2]
    assert len(load_classifier(gallery_copy, CPU).gallery) == photos


def test_a_class_does_not_go_unasked_however_small(source_copy, gallery_copy):
    (source_copy / "hammer").mkdir()
    shutil.copy(STARTER / "hammer/hammer_02.jpg", source_copy / "hammer")
    build_gallery(source_copy, gallery_copy)
    (source_copy / "hammer/hammer_02.jpg").unlink()
    with pytest.raises(CorrDemoError, match="remove the class hammer and 1 of the 7 photos"):
        build_gallery(source_copy, gallery_copy)


def test_labels_do_not_go_unasked_though_their_photos_stay(small_source, gallery_copy, tmp_path):
    for number, photo in enumerate(sorted(small_source.glob("*/*"))):
        (day := tmp_path / "days" / f"day{number % 2}").mkdir(parents=True, exist_ok=True)
        shutil.copy(photo, day)
    with pytest.raises(CorrDemoError, match="would remove the classes fish, windmill from"):
        build_gallery(tmp_path / "days", gallery_copy)


def test_an_unreadable_photo_does_not_go_unasked_when_its_folder_is_renamed(source_copy, gallery_copy):
    min(source_copy.glob("fish/*")).write_bytes(b"")
    (source_copy / "fish").rename(source_copy / "fishes")
    with pytest.raises(CorrDemoError, match=r"remove 1 of the 6 photos .* cannot be read"):
        build_gallery(source_copy, gallery_copy)


def test_without_its_manifest_a_gallery_keeps_its_photos_and_its_recipe(small_source, other, gallery_copy, tmp_path):
    paper = shutil.copytree(DATA / "gallery-format-1", tmp_path / "paper")
    for gallery, source, message in ((gallery_copy, other, "6 of the 6"), (paper, small_source, "pass its --recipe")):
        (gallery / "manifest.json").unlink()
        with pytest.raises(CorrDemoError, match=message):
            build_gallery(source, gallery)


@pytest.mark.parametrize("damaged", ["manifest.json", "index/*", "photos/*"])
def test_a_damaged_gallery_is_guarded_too(gallery_copy, tmp_path, damaged):
    for label in ("bird", "hammer"):
        shutil.copytree(STARTER / label, tmp_path / "other" / label)
    next(gallery_copy.glob(damaged)).write_text("{")
    with pytest.raises(CorrDemoError, match="6 of the 6 photos"):
        build_gallery(tmp_path / "other", gallery_copy)


@pytest.mark.parametrize("listed_by", ["folders", "table"])
def test_a_photo_that_is_listed_but_unreadable_keeps_its_features(source_copy, gallery_copy, run, listed_by):
    (source_copy / "labels.csv").write_text("\n".join(f"{each},{each.parent.name}" for each in source_copy.glob("*/*")))
    before, (emptied, garbled, unplugged) = files(gallery_copy), sorted(source_copy.glob("fish/*"))
    emptied.write_bytes(b"")
    garbled.write_bytes(garbled.read_bytes()[:3000])
    unplugged.unlink()
    unplugged.symlink_to("/media/gone/photo.jpg")
    _, out, err = run("build", source_copy / ("labels.csv" if listed_by == "table" else ""), "--out", gallery_copy)
    assert "embedded 0 new; kept 3 that could not be read\n" in out
    assert f"Kept as it was. Cannot read {emptied}: the file is empty" in err
    assert files(gallery_copy) == before


@pytest.mark.real_networks
def test_an_unreadable_photo_does_not_go_unasked_when_the_networks_change(source_copy, gallery_copy):
    min(source_copy.glob("fish/*")).write_bytes(b"")
    with pytest.raises(CorrDemoError, match="seems to have 1 of them, but they cannot be read"):
        build_gallery(source_copy, gallery_copy, backbone="resnet50.tv_in1k")


def test_a_rebuild_keeps_the_backbone_the_matcher_and_k(small_source, tmp_path):
    weights, matcher = load_file(MATCHER_WEIGHTS), tmp_path / "mine.safetensors"
    save_file(weights | {"mix.bias": weights["mix.bias"] + 0.01}, matcher, safe_open(MATCHER_WEIGHTS, "pt").metadata())
    gallery = tmp_path / "gallery"
    build_gallery(small_source, gallery, backbone="resnet50.tv_in1k", matcher=matcher, k=2)
    before = files(gallery)
    matcher.unlink()
    assert build_gallery(small_source, gallery).embedded == 0
    assert files(gallery) == before

    def settle(**asked):
        unasked = dict.fromkeys(["recipe", "backbone", "matcher", "k", "compress", "patches"])
        chosen = settle_choices(gallery, Manifest.read(gallery), **unasked | asked)
        return chosen.recipe.encoder.backbone, chosen.matcher == MATCHER_WEIGHTS, chosen.k

    assert settle(recipe="tiny") == ("resnet50.tv_in1k", False, 2)
    assert settle(recipe="dino-base", matcher="bundled", k="auto") == (
        "vit_base_patch14_reg4_dinov2.lvd142m",
        True,
        None,
    )
    next(gallery.glob("matcher/*")).write_text("?")
    with pytest.raises(CorrDemoError, match="pass --matcher again"):
        settle()


@pytest.mark.parametrize(("stored", "kept"), [(3, 3), (7, 7), (30, 30), (10, None)])
def test_a_k_from_an_earlier_format_is_kept_if_no_build_would_choose_it(stored, kept, tmp_path):
    for kind in ("index", "fitted"):
        shutil.copytree(STARTER_GALLERY / kind, tmp_path / kind)
    next(tmp_path.glob("fitted/*")).write_text(json.dumps({"settings": {"k": stored}}))
    earlier = Manifest(**vars(Manifest.read(STARTER_GALLERY)) | {"version": 4})
    unasked = dict.fromkeys(["recipe", "backbone", "matcher", "k", "compress", "patches"])
    assert settle_choices(tmp_path, earlier, **unasked).k == kept


@pytest.mark.parametrize("version", [1, 4])
def test_a_reader_needs_no_file_once_it_is_open(version, tmp_path):
    folder = shutil.copytree(DATA / f"gallery-format-{version}", tmp_path / "gallery")
    classifier = load_classifier(folder, CPU)
    shutil.rmtree(folder)
    assert [Explainer(classifier).explain(FISH, each).label for each in ("linear", "chm")] == ["fish"] * 2
    assert "fish_02.jpg" in classifier.gallery.credits


def test_a_reader_keeps_working_through_a_rebuild_where_open_files_are_locked(source_copy, gallery_copy, monkeypatch):
    """As on Windows, which neither deletes nor replaces a mapped file."""
    explainer, mapped = Explainer.load(gallery_copy), set(gallery_copy.glob("*/*.safetensors"))
    before = explainer.explain(WINDMILL)

    def guarded(real, at):
        def call(*paths, **options):
            if paths[at] in mapped:
                raise PermissionError(13, "The process cannot access the file")
            return real(*paths, **options)

        return call

    min(source_copy.glob("fish/*")).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", guarded(Path.unlink, 0))
        patch.setattr(Path, "replace", guarded(Path.replace, 1))
        assert build_gallery(source_copy, gallery_copy).photos == 5
    assert build_gallery(source_copy, gallery_copy).removed == 0
    assert len(list(gallery_copy.glob("photos/*"))) == 1
    assert explainer.explain(WINDMILL) == before
    assert explainer.explain(WINDMILL, "linear").label == "windmill"


def test_a_gallery_that_is_replaced_while_it_opens_is_opened_again(source_copy, gallery_copy, monkeypatch):
    def rebuild_first(*arguments, **options):
        monkeypatch.undo()
        build_gallery(source_copy, gallery_copy)
        return disk.load_shard(*arguments, **options)

    min(source_copy.glob("fish/*")).unlink()
    monkeypatch.setattr(disk, "load_shard", rebuild_first)
    assert len(Explainer.load(gallery_copy).gallery) == 5
