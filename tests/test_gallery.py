import json
import shutil
import sys
from pathlib import Path

import pytest
from photos import FISH, STARTER, WINDMILL, files
from PIL import ExifTags, Image

from corr_demo import CorrDemoError, Explainer, Settings, build_gallery
from corr_demo.common.bundled import EXAMPLES, MATCHER_WEIGHTS
from corr_demo.common.digests import file_digest
from corr_demo.datasets.sources import list_photos
from corr_demo.gallery import shards
from corr_demo.gallery.checksums import damaged_files

pytestmark = pytest.mark.usefixtures("tiny")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_starter_is_made_of_the_bundled_photos_and_matcher(explainer):
    gallery = explainer.gallery
    assert gallery.index.sources == [photo.source for photo in list_photos(STARTER, "train")]
    assert gallery.manifest.matcher == file_digest(MATCHER_WEIGHTS)
    assert gallery.credits.encode() == (STARTER / "CREDITS.csv").read_bytes()
    examples = list_photos(EXAMPLES, "test")
    assert [photo.label for photo in examples] == sorted(gallery.classes)
    assert not {photo.source for photo in examples} & set(gallery.index.sources)


def test_a_gallery_is_json_and_safetensors_and_can_be_moved(gallery_copy):
    assert {Path(name).suffix for name in files(gallery_copy)} == {".json", ".safetensors"}
    assert Explainer.load(gallery_copy).explain(FISH, "chm").label == "fish"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_patches_are_memory_mapped(gallery_copy):
    explainer = Explainer.load(gallery_copy)
    assert str(explainer.gallery.folder / "patches") in Path("/proc/self/maps").read_text()


def test_a_paper_gallery_suits_k_to_small_classes_unless_the_paper_is_asked_for(paper, tmp_path):
    assert paper.settings == Settings()
    gallery = shutil.copytree(paper.gallery.folder, tmp_path / "gallery")
    assert Explainer.load(build_gallery(STARTER, gallery)).settings == Settings(n=10, k=5, ties="rank")
    assert build_gallery(STARTER, gallery, k=2).k == 2


@pytest.mark.real_networks
def test_the_default_recipe_is_dino_small_and_takes_a_given_k(explainer, small_source, gallery_copy):
    built = Explainer.load(build_gallery(small_source, gallery_copy, k=6))
    assert built.settings.k == 6
    assert built.explain(FISH).recipe == explainer.explain(FISH).recipe == "dino-small"


def test_a_gallery_too_small_for_the_paper_still_tells_its_classes_apart(small_source, gallery_copy):
    explainer = Explainer.load(build_gallery(small_source, gallery_copy, recipe="paper"))
    assert [explainer.explain(photo).label for photo in (FISH, WINDMILL)] == ["fish", "windmill"]


def test_the_tie_rule_is_a_setting(small_source, tmp_path):
    explainer = Explainer.load(build_gallery(small_source, tmp_path, recipe="paper"))
    for ties, label in (("order", "fish"), ("rank", "windmill")):
        assert explainer.explain(WINDMILL, settings=Settings(n=6, k=6, ties=ties)).label == label


def test_identical_files_keep_their_own_names(source_copy, gallery_copy):
    original = min((source_copy / "fish").iterdir())
    shutil.copy(original, source_copy / "fish" / "copy.jpg")
    neighbors = Explainer.load(build_gallery(source_copy, gallery_copy)).explain(original).neighbors
    assert {neighbor.source for neighbor in neighbors[:2]} == {f"fish/{original.name}", "fish/copy.jpg"}


def test_unreadable_photos_are_named_and_skipped(source_copy, gallery_copy, capsys):
    for label in ("fish", "windmill"):
        (source_copy / label / "broken.jpg").write_text("not a photo")
    built = build_gallery(source_copy, gallery_copy)
    assert (built.photos, built.skipped) == (6, 2)
    assert capsys.readouterr().err.count("broken.jpg: not a photo") == 2


def test_photos_are_found_across_shards_which_keep_their_order(small_source, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_PHOTOS", 2)
    explainer = Explainer.load(build_gallery(small_source, tmp_path))
    assert len(explainer.gallery.manifest.shards) == 3
    before = files(tmp_path)
    assert files(build_gallery(small_source, tmp_path).folder) == before
    for photo in list_photos(small_source, "train"):
        assert explainer.explain(photo.path, "chm").neighbors[0].source == photo.source


def test_a_gallery_inside_its_source_is_not_a_class(source_copy, small_gallery):
    shutil.copytree(small_gallery, source_copy / "gallery")
    assert build_gallery(source_copy, source_copy / "gallery").skipped == 0


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "photos/holiday.jpg"])
def test_a_folder_that_is_no_gallery_is_left_alone(small_source, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(CorrDemoError, match="not a gallery"):
        build_gallery(small_source, tmp_path)
    assert files(tmp_path) == {name: b"{}"}


def test_credits_travel_with_the_photos_and_are_never_garbled(source_copy, gallery_copy):
    (source_copy / "CREDITS.csv").write_text("file,author\nfish,é\n", "utf-8-sig")
    stored = Explainer.load(build_gallery(source_copy, gallery_copy)).gallery.credits
    assert stored == "file,author\nfish,é\n"
    (source_copy / "CREDITS.csv").write_text("file,author\nfish,Иванов\n", "cp1251")
    with pytest.raises(CorrDemoError, match="CSV UTF-8"):
        build_gallery(source_copy, gallery_copy)


def test_one_class_is_too_few(source_copy, tmp_path):
    shutil.rmtree(source_copy / "fish")
    with pytest.raises(CorrDemoError, match="at least 2 classes"):
        build_gallery(source_copy, tmp_path / "gallery")


@pytest.mark.real_networks
def test_another_backbone_replaces_the_features_and_refuses_old_queries(small_source, gallery_copy):
    query = Explainer.load(gallery_copy).embed(FISH)
    explainer = Explainer.load(
        build_gallery(small_source, gallery_copy, recipe="paper", backbone="vit_small_patch14_dinov2.lvd142m")
    )
    assert explainer.gallery.photos.patches([0]).shape == (1, 49, 384)
    assert explainer.explain(FISH).label == "fish"
    with pytest.raises(CorrDemoError, match="other networks"):
        explainer.explain(query)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 6}, "format 6.*upgrade"),
        ({"index": "../../secret"}, "damaged.*not a hash"),
        ({"shards": ["0" * 64]}, "damaged.*is missing"),
        ({"backbone_sha256": "0" * 64}, "other pretrained weights"),
    ],
)
def test_a_bad_manifest_is_named(gallery_copy, changes, message):
    edit_manifest(gallery_copy, **changes)
    with pytest.raises(CorrDemoError, match=message):
        Explainer.load(gallery_copy)


@pytest.mark.parametrize("pattern", ["patches/*", "metric/*", "manifest.json"])
def test_a_half_copied_gallery_is_named_and_a_build_repairs_it(small_source, gallery_copy, pattern):
    path = next(gallery_copy.glob(pattern))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(CorrDemoError, match="damaged"):
        Explainer.load(gallery_copy)
    assert Explainer.load(build_gallery(small_source, gallery_copy)).explain(FISH).label == "fish"


@pytest.mark.parametrize("part", ["patches", "descriptions", "photos"])
def test_a_copy_that_has_its_full_size_but_ends_in_zeros_is_named(small_source, gallery_copy, part):
    content = (path := next((gallery_copy / part).iterdir())).read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(CorrDemoError, match=f"damaged: a file in {part} was only partly copied"):
        Explainer.load(gallery_copy)
    assert 3 <= build_gallery(small_source, gallery_copy).embedded <= 6
    assert not any(damaged_files(gallery_copy, Explainer.load(gallery_copy).gallery.manifest))


def test_no_metadata_is_stored(source_copy, gallery_copy):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "secret meadow"
    Image.open(FISH).save(source_copy / "fish/tagged.jpg", exif=exif, comment="secret meadow", xmp=b"secret meadow")
    assert (source_copy / "fish/tagged.jpg").read_bytes().count(b"secret meadow") == 3
    assert build_gallery(source_copy, gallery_copy).photos == 7
    for content in files(gallery_copy).values():
        assert b"secret meadow" not in content
        assert str(source_copy).encode() not in content


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": "hf-hub:stranger/model"}, "no pretrained backbone"),
        ({"backbone": "local-dir:/"}, "no pretrained backbone"),
        ({"crop": 10**6}, "damaged.*sizes"),
    ],
)
@pytest.mark.real_networks
def test_a_manifest_cannot_choose_any_network_it_likes(gallery_copy, changes, message):
    edit_manifest(gallery_copy, recipe=json.loads((gallery_copy / "manifest.json").read_text())["recipe"] | changes)
    with pytest.raises(CorrDemoError, match=message):
        Explainer.load(gallery_copy)


def test_a_link_cannot_pass_another_file_off_as_the_credits(gallery_copy, tmp_path):
    (tmp_path / "secret.csv").write_text("user,password")
    (gallery_copy / "credits").mkdir()
    (gallery_copy / "credits" / f"{'0' * 64}.csv").symlink_to(tmp_path / "secret.csv")
    edit_manifest(gallery_copy, credits="0" * 64)
    with pytest.raises(CorrDemoError, match=r"damaged.*has been changed"):
        Explainer.load(gallery_copy)
