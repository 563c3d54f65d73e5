"""A recipe that is defined in one place works everywhere, with no other line changed."""

import json
import sys
from pathlib import Path

import pytest
from photos import FISH, STARTER, WINDMILL
from playwright.sync_api import expect
from visiting import choose_view, click_at, download, expect_label, upload

from corr_demo import CorrClassifier, CorrDemoError, Explainer, audit, build_gallery, evaluate
from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.recipes import RECIPES
from corr_demo.render.views import VIEWS
from corr_demo.research.benchmark.launching import served

# A new encoder and a new aggregator, with the paper's scorer.
DEFINITION = """
from tiny import ColourEncoder
from corr_demo import Settings
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.paper_scorer import PaperScorer
from corr_demo.classify.voting.aggregator import Aggregator
from corr_demo.models.encoders import EncoderConfig
from corr_demo.recipes import RECIPES

class BestVoter(Aggregator):
    calibrated = False

    def probabilities(self, classes, scores, whole_photo):
        return classes[:1].bincount(minlength=len(self.class_sizes)).double()

encoder = EncoderConfig(ColourEncoder, "none", crop=36, grid=9)
RECIPES["new"] = Recipe("new", encoder, PaperScorer, BestVoter, Settings(whole_photo=0.5))
"""


@pytest.fixture(scope="module")
def gallery(small_source, tmp_path_factory):
    exec(DEFINITION, {})
    yield build_gallery(small_source, tmp_path_factory.mktemp("new"), recipe="new").folder
    del RECIPES["new"]


@pytest.fixture(scope="module")
def address(gallery):
    program = f"{DEFINITION}\nfrom corr_demo.cli import main\nmain(['serve', '--gallery', {str(gallery)!r}])"
    with served([sys.executable, "-c", program], PYTHONPATH=str(Path(__file__).parent)) as (address, _):
        yield address


def test_it_is_built_asked_measured_and_audited(gallery, small_source, run, tmp_path):
    assert "accuracy: " in run("build", small_source, "--out", tmp_path, "--recipe", "new")[1]
    printed = json.loads(run("explain", FISH, "--gallery", tmp_path, "--json", "--why-not", "windmill")[1])
    assert (printed["recipe"], printed["probabilities"]) == ("new", {"fish": 1, "windmill": 0})
    assert Explainer.load(gallery).compare(FISH, WINDMILL).match.importance.shape == (9, 9)
    report = evaluate(small_source, gallery, method=list(METHOD_NAMES))
    assert [each["top1"] for each in report["methods"].values()] == [100] * 4
    assert audit(gallery).held_out == 6
    photos = sorted(small_source.glob("*/*"))
    assert CorrClassifier("new").fit(photos, [each.parent.name for each in photos]).predict([FISH]) == ["fish"]


def test_the_page_shows_all_its_views(page):
    upload(page, STARTER / "windmill" / "windmill_02.jpg")
    expect_label(page, "windmill")
    for view in VIEWS.values():
        choose_view(page, view.name)
        assert bool(page.locator(".match .box").count()) == view.has_boxes
    click_at(page, page.locator("#query"), (100, 100))
    expect(page.locator(".chosen")).to_have_count(1)
    assert download(page, "PNG").startswith(b"\x89PNG")


def test_a_release_without_it_names_it_and_leaves_its_gallery_alone(gallery, small_source, monkeypatch):
    monkeypatch.delitem(RECIPES, "new")
    for use in (Explainer.load, lambda folder: build_gallery(small_source, folder)):
        with pytest.raises(CorrDemoError, match="recipe 'new'"):
            use(gallery)
