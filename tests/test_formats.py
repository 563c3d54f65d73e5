"""Galleries of every released format open whole. The JSON beside each is what its release answered."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from photos import FISH, STARTER
from PIL import Image

from corr_demo import Explainer, build_gallery
from corr_demo.methods import METHODS

FORMAT_1, FORMAT_2 = (Path(__file__).parent / "data" / f"gallery-format-{version}" for version in (1, 2))


# Format 1's confidences are counts of votes and its frames are fixed, whereas format 2's come from the networks.
@pytest.mark.parametrize(
    ("gallery", "confidence_error", "pixel_error"), [(FORMAT_1, 0, 0), (FORMAT_2, 1e-3, 0.01)], ids=["1", "2"]
)
@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("method", METHODS)
def test_it_answers_as_it_did(gallery, confidence_error, pixel_error, method):
    then = json.loads(gallery.with_suffix(".json").read_text())[method]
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


@pytest.mark.parametrize("gallery", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_it_keeps_its_credits_and_knows_its_own_photos(gallery):
    explainer = Explainer.load(gallery)
    assert "fish/fish_02.jpg" in explainer.gallery.credits_file.read_text()
    assert not explainer.explain(STARTER / "fish" / "fish_02.jpg").unfamiliar
    assert explainer.explain(Image.new("RGB", (300, 200), "white")).unfamiliar


def test_building_over_format_1_keeps_its_recipe_and_its_shards(small_source, tmp_path):
    gallery = shutil.copytree(FORMAT_1, tmp_path / "gallery")
    before = Explainer.load(gallery).gallery.manifest
    after = Explainer.load(build_gallery(small_source, gallery)).gallery.manifest
    assert (after.version, after.recipe.name) == (3, "paper")
    assert set(before.shards) < set(after.shards)
