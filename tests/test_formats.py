"""Galleries of every released format open whole. The JSON beside each is what its release answered."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from photos import FISH, STARTER
from PIL import Image

from corr_demo import Explainer, build_gallery
from corr_demo.classify.methods import METHODS
from corr_demo.gallery.checksums import damaged_files

GALLERIES = {version: Path(__file__).parent / "data" / f"gallery-format-{version}" for version in (1, 2, 3, 4)}


# Format 1's confidences are counts of votes and its frames are fixed, whereas later ones come from the networks.
@pytest.mark.parametrize(
    ("version", "confidence_error", "pixel_error"), [(1, 0, 0), *((each, 1e-3, 0.01) for each in (2, 3, 4))]
)
@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("method", METHODS)
def test_it_answers_as_it_did(version, confidence_error, pixel_error, method, pin_frame):
    gallery = GALLERIES[version]
    then = json.loads(gallery.with_suffix(".json").read_text())[method]
    pin_frame(then["frame"])
    now = Explainer.load(gallery, "cpu").explain(FISH, method).to_dict()
    assert now["settings"].items() >= then["settings"].items()
    for ours, theirs in zip(*([each, *each["runners_up"]] for each in (now, then)), strict=True):
        assert (ours["label"], ours["votes"]) == (theirs["label"], theirs["votes"])
        assert ours["confidence"] == pytest.approx(theirs["confidence"], abs=confidence_error)
    assert now["frame"] == pytest.approx(then["frame"], abs=pixel_error)
    for ours, theirs in zip(now["neighbors"], then["neighbors"], strict=True):
        assert ours["source"] == theirs["source"]
        assert ours["score"] == pytest.approx(theirs["score"], rel=1e-3)
        for box in ("query_box", "neighbor_box"):
            np.testing.assert_allclose(
                *([pair[box] for pair in each["pairs"]] for each in (ours, theirs)), atol=pixel_error
            )


@pytest.mark.parametrize("gallery", GALLERIES.values(), ids=map(str, GALLERIES))
def test_it_keeps_its_credits_and_knows_its_own_photos(gallery):
    explainer = Explainer.load(gallery)
    assert "fish/fish_02.jpg" in explainer.gallery.credits
    assert not explainer.explain(STARTER / "fish" / "fish_02.jpg").unfamiliar
    assert explainer.explain(Image.new("RGB", (300, 200), "white")).unfamiliar


def test_format_3_keeps_its_groups_and_its_accuracy():
    classifier = Explainer.load(GALLERIES[3]).classifier
    assert (classifier.gallery.index.groups, classifier.fitted.held_out, classifier.fitted.accuracy) == (
        [0, 0, 1, 2],
        2,
        100,
    )


def test_building_over_format_1_keeps_its_recipe_and_its_shards(small_source, tmp_path):
    gallery = shutil.copytree(GALLERIES[1], tmp_path / "gallery")
    before = Explainer.load(gallery).gallery.manifest
    after = Explainer.load(build_gallery(small_source, gallery)).gallery.manifest
    assert (after.version, after.recipe.name) == (5, "paper")
    assert set(before.shards) < set(after.shards)


@pytest.mark.parametrize("version", GALLERIES)
def test_a_rebuild_takes_it_to_the_present_format_though_no_photo_can_be_read(version, tmp_path):
    gallery = shutil.copytree(GALLERIES[version], tmp_path / "gallery")
    before = Explainer.load(gallery).gallery
    for source in before.index.sources:
        (tmp_path / "source" / source).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / source).symlink_to(tmp_path / "unplugged" / source)
    built = build_gallery(tmp_path / "source", gallery)
    after = Explainer.load(built).gallery
    assert (built.embedded, built.kept_unread, built.removed) == (0, len(before), 0)
    assert (after.manifest.version, after.manifest.shards) == (5, before.manifest.shards)
    assert (after.index.sources, after.index.labels) == (before.index.sources, before.index.labels)
    assert not any(damaged_files(gallery, after.manifest))
