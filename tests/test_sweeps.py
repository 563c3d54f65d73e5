"""A sweep shares its work, and must still give what each setting gives alone."""

import json

import numpy as np
import pytest
from photos import FISH, WINDMILL

from corr_demo.common.bundled import EXAMPLES, MATCHER_WEIGHTS
from corr_demo.datasets.keypoints import CUB_PARTS, PAPERS_PARTS, AnnotatedPhoto
from corr_demo.evaluation.variants import SeenBatch, Variant, outcomes
from corr_demo.images.photos import open_photo
from corr_demo.models.matching.matchers import Matcher
from corr_demo.research.chm_variants import ChmVariant, KeypointVariant, SharedMatches


def scores(result):
    return {each.source: each.score for each in result.neighbors}


def test_every_variant_equals_its_own_query_from_one_match_a_photo(any_explainer, monkeypatch):
    usual = any_explainer.settings.replace(n=6, k=3)
    changes = [
        {"n": 3},
        {"k": 1},
        {"threshold": 0.2},
        {"threshold": 0.8},
        {"emd_pairs": "all"},
        {"emd_weights": "uniform"},
    ]
    shared = SharedMatches(any_explainer)
    variants = [Variant("", method, usual.replace(**each)) for method in ("knn", "emd") for each in changes]
    variants += [ChmVariant("", "chm", usual.replace(**each), shared) for each in changes]
    photos, calls, locate = [open_photo(FISH), open_photo(WINDMILL)], [], Matcher.locate
    batch = any_explainer.encode(photos, ["chm"])
    monkeypatch.setattr(Matcher, "locate", lambda *arguments: calls.append(1) or locate(*arguments))
    found = outcomes(any_explainer, SeenBatch(batch, photos, "ab"), variants)
    assert len(calls) == len(photos)
    query = batch.only(1).to_query(any_explainer.gallery.fingerprint)
    for variant, (_, outcome) in found.items():
        alone = any_explainer.explain(query, variant.method, settings=variant.settings)
        assert scores(outcome.result) == pytest.approx(scores(alone), rel=1e-4)
        assert (outcome.result.candidates, outcome.result.votes) == (alone.candidates, alone.votes)


def test_keypoints_are_a_focus_and_those_that_the_crop_loses_are_dropped(paper, caplog):
    photo, settings = open_photo(FISH), paper.settings.replace(n=4, k=2)
    middle, corner = np.divide(photo.size, 2), (0, 0)
    birds = {name: AnnotatedPhoto(FISH, "fish", np.full((CUB_PARTS, 2), np.nan)) for name in "ab"}
    birds["a"].points[PAPERS_PARTS[:2]], birds["b"].points[PAPERS_PARTS[0]] = [middle, corner], corner
    plain, plus = Variant("", "chm", settings), KeypointVariant("", "chm", settings, SharedMatches(paper), birds)
    batch = paper.encode([photo] * 2, ["chm"])
    found = outcomes(paper, SeenBatch(batch, [photo] * 2, "ab"), [plain, plus])
    query = batch.only(0).to_query(paper.gallery.fingerprint)
    focused = paper.explain(query, "chm", focus=[middle], settings=settings)
    assert scores(found[plus][0].result) == pytest.approx(scores(focused), rel=1e-4)
    assert scores(found[plus][1].result) == pytest.approx(scores(found[plain][1].result), rel=1e-4)
    assert not caplog.records


def test_another_matcher_is_the_one_that_matches(paper):
    photo, settings = open_photo(FISH), paper.settings.replace(n=4, k=4)
    same, broken = (SharedMatches(paper, MATCHER_WEIGHTS) for _ in range(2))
    broken.matcher.head.vote4d.weight.zero_()
    variants = [ChmVariant("", "chm", settings, matches) for matches in (SharedMatches(paper), same, broken)]
    found = outcomes(paper, SeenBatch(paper.encode([photo], ["chm"]), [photo], "a"), variants)
    own, again, blind = (np.mean(list(scores(found[each][0].result).values())) for each in variants)
    assert again == pytest.approx(own, abs=0.02)
    assert blind < own - 0.02


def test_the_command_prints_and_writes_each_grid(run, small_gallery, small_source, open_report, tmp_path):
    options = ["--limit", 2, "--threshold", "0.2,0.55", "--matcher", MATCHER_WEIGHTS, "--n", "2,6", "--k", "1,3"]
    command = ["sweep", small_source, "--gallery", small_gallery, "--out", tmp_path, *options]
    grids = json.loads(run(*command, "--json")[1])["sweeps"]
    assert {row: list(cells) for row, cells in grids["n-k"].items()} == {
        "kNN, N = 6": ["k = 1", "k = 3"],
        "EMD, N = 2": ["k = 1"],
        "EMD, N = 6": ["k = 1", "k = 3"],
    }
    assert (len(grids["emd"]), len(grids["threshold"])) == (2, 2)
    assert {cell["top1"] for grid in grids.values() for row in grid.values() for cell in row.values()} == {100}
    _, out, err = run(*command)
    assert "2 of 2 photos were already answered" in err
    assert "T = 0.55" in out
    assert open_report(tmp_path / "sweep.html").locator("table").count() == 4  # and the duplicates


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--over", "colour"], "Unknown sweep 'colour'"),
        (["--over", "keypoints"], "needs CUB's keypoints"),
        (["--over", "emd", "--k", "3"], "belong to the n-k sweep"),
        (["--n", "ten"], "--n takes numbers"),
        (["--n", "500"], "cannot exceed the gallery's"),
        (["--threshold", "55"], "threshold must be a number from 0 to 1"),
    ],
)
def test_mistakes_are_named(run, options, message):
    assert message in run("sweep", EXAMPLES, *options)[0]
