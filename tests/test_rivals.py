"""Ranks, rivals, and any two photos."""

import json

import pytest
from photos import FISH, STARTER, WINDMILL

from corr_demo import CorrDemoError
from corr_demo.classify.methods import METHODS


def test_ranks_are_places_before_and_after_re_ranking(any_explainer):
    result = any_explainer.explain(FISH)
    nearest = any_explainer.nearest(FISH, result.settings.n)
    before = [each.source for each in sorted(result.candidates, key=lambda each: each.rank_before)]
    sure = result.settings.n - 2 * any_explainer.classifier.scorer.reserved_places(result.settings.n)
    assert before[:sure] == nearest[:sure]
    assert before == [each for each in any_explainer.nearest(FISH, any_explainer.photos) if each in before]
    assert [each.rank_after for each in result.candidates] == list(range(1, result.settings.n + 1))
    assert any(each.rank_before != each.rank_after for each in result.candidates)
    assert all(result.candidates[each.rank_after - 1].source == each.source for each in result.neighbors)


@pytest.mark.parametrize("method", METHODS)
def test_a_rivals_photos_are_scored_as_the_winners_were(any_explainer, method):
    settings = any_explainer.settings.replace(n=40, k=40)
    query = any_explainer.embed(WINDMILL)
    result = any_explainer.explain(query, method, settings=settings)
    rival = any_explainer.why_not(query, result).rival
    assert rival.is_strongest
    assert vars(result.runners_up[0]).items() <= vars(rival).items()
    assert {each.label for each in rival.neighbors} == {rival.label}
    scores = {each.rank_after: each.score for each in (*result.neighbors, *rival.neighbors) if each.rank_after}
    assert [scores[rank] for rank in sorted(scores)] == sorted(scores.values(), reverse=True)
    best_candidate = next(each for each in result.candidates if each.label == rival.label)
    assert best_candidate.source in [each.source for each in rival.neighbors]


def test_a_class_with_no_candidate_can_be_the_rival(explainer):
    result = explainer.explain(FISH, focus=[(150, 110)], settings=explainer.settings.replace(n=3, k=3))
    assert result.next_best is None
    nearest_other = next(
        each.label for each in explainer.explain(FISH, "knn", focus=result.focus).candidates if each.label != "fish"
    )
    assert (
        explainer.why_not(FISH, result).rival.label
        == explainer.why_not(FISH, result, "fish").rival.label
        == nearest_other
    )
    questioned = explainer.why_not(FISH, result, " Tape  measure")
    assert (questioned.rival.label, questioned.rival.votes) == ("tape_measure", 0)
    assert {(each.rank_after, each.pairs[0].query_box) for each in questioned.rival.neighbors} == {
        (None, *result.focus_cells)
    }
    assert json.loads(json.dumps(questioned.to_dict())) == questioned.to_dict()


def test_why_not_refuses_another_photo_or_an_unknown_class(explainer):
    result = explainer.explain(FISH)
    with pytest.raises(CorrDemoError, match="another photo"):
        explainer.why_not(WINDMILL, result)
    with pytest.raises(CorrDemoError, match="no class 'unicorn'"):
        explainer.why_not(FISH, result, "unicorn")


@pytest.mark.parametrize("method", ["emd", "chm"])
def test_two_photos_compare_as_they_would_through_the_gallery(any_explainer, method):
    neighbor = any_explainer.explain(FISH, method).neighbors[0]
    match = any_explainer.compare(FISH, STARTER / neighbor.source, method).match
    assert match.score == pytest.approx(neighbor.score, rel=0.1)
    assert match.frame == pytest.approx(neighbor.frame, abs=3)
    assert match.pairs[0].query_box == neighbor.pairs[0].query_box
    assert match.score > any_explainer.compare(FISH, WINDMILL, method).match.score
