"""What the default recipe promises of an answer."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from photos import FISH, STARTER, WINDMILL, scene
from PIL import Image

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.classify.classifier import Classifier
from corr_demo.classify.methods import METHODS
from corr_demo.classify.scoring.boxes import BoxRules
from corr_demo.common.bundled import EXAMPLES
from corr_demo.datasets.sources import list_photos
from corr_demo.render.layout import lay_out_pair
from corr_demo.render.text import how_much_is_drawn

CORR = ["emd", "chm"]


def with_rules(explainer, **changes):
    fitted = explainer.classifier.fitted
    scorer = fitted.scorer | {"box_rules": replace(BoxRules.read(fitted.scorer["box_rules"]), **changes).stored()}
    return Explainer(Classifier(explainer.recipe, explainer.gallery, replace(fitted, scorer=scorer)))


def overlap(first, second):
    return (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).min()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("changes", [{}, {"whole_photo": 0}, {"emd_pairs": "all"}, {"emd_weights": "uniform"}], ids=str)
def test_a_score_is_the_sum_of_its_listed_terms(any_explainer, method, changes):
    settings = any_explainer.settings.replace(n=10, k=5, **changes)
    for neighbor in any_explainer.explain(FISH, method, settings=settings).to_dict()["neighbors"]:
        terms = [pair["term"] for pair in neighbor["pairs"]] + [neighbor["whole_photo_term"], neighbor["undrawn_term"]]
        assert sum(terms) == pytest.approx(neighbor["score"], abs=1e-6)
        assert (neighbor["undrawn_term"] != 0) == (method == "emd" and "emd_pairs" in changes)
        assert (neighbor["whole_photo_term"] != 0) == (method == "knn" or settings.whole_photo > 0)


@pytest.mark.parametrize("method", CORR)
def test_every_neighbour_matches_some_of_the_same_separate_boxes(explainer, method):
    counts = []
    for example in list_photos(EXAMPLES, "test"):
        neighbors = explainer.explain(example.path, method, settings=explainer.settings.replace(n=20)).neighbors
        boxes = {(pair.number, pair.query_box) for neighbor in neighbors for pair in neighbor.pairs}
        assert len(dict(boxes)) == len(boxes)
        assert dict(boxes).keys() <= {1, 2, 3, 4, 5}
        assert all(overlap(first, second) <= 0 for (_, first), (_, second) in combinations(boxes, 2))
        counts += [len(neighbor.pairs) for neighbor in neighbors]
    assert 1 <= min(counts) < max(counts) == 5


@pytest.mark.parametrize("method", CORR)
def test_a_box_whose_part_is_hidden_gets_no_partner_and_the_others_keep_their_numbers(explainer, method):
    explainer = with_rules(explainer, least_likeness=0.7)  # the starter, whose photos vary so much, asks for less
    whole, hidden = explainer.compare(FISH, FISH, method).match, Image.open(FISH)
    leftmost = min(whole.pairs, key=lambda pair: pair.query_box)
    hidden.paste("gray", (0, 0, round(leftmost.query_box[2]) + 60, hidden.height))
    match = explainer.compare(FISH, hidden, method).match
    numbers = [pair.number for pair in match.pairs]
    assert leftmost.number not in numbers
    assert max(numbers) > len(numbers)
    assert match.score == pytest.approx(sum(pair.term for pair in match.pairs) + match.whole_photo_term)
    colours = [
        {mark.name: mark.colour for mark in lay_out_pair(explainer.compare(FISH, each, method)).pictures[0].marks}
        for each in (FISH, hidden)
    ]
    assert colours[1].items() < colours[0].items()


def test_asking_for_more_boxes_than_fit_gives_those_that_carry_evidence(explainer):
    pairs = explainer.explain(FISH, settings=explainer.settings.replace(boxes=64)).neighbors[0].pairs
    assert 5 < len(pairs) < 64
    assert max(overlap(first.query_box, second.query_box) for first, second in combinations(pairs, 2)) <= 0


@pytest.mark.parametrize("method", CORR)
def test_a_gallery_photo_is_paired_with_itself(explainer, method):
    neighbor = explainer.explain(STARTER / "fish" / "fish_02.jpg", method).neighbors[0]
    assert neighbor.source == "fish/fish_02.jpg"
    assert neighbor.score > 0.9
    assert all(overlap(pair.query_box, pair.neighbor_box) > 0 for pair in neighbor.pairs)


@pytest.mark.parametrize(
    ("size", "box"),
    [((1600, 400), (0, 50, 400, 350)), ((3200, 400), (2800, 50, 3200, 350)), ((400, 1600), (0, 1300, 400, 1600))],
)
def test_a_subject_at_the_edge_is_found(explainer, size, box):
    result = explainer.explain(scene(FISH, size, box))
    assert (result.label, result.unfamiliar) == ("fish", False)
    assert all(overlap(pair.query_box, box) > 0 for pair in result.neighbors[0].pairs)


@pytest.mark.parametrize("method", METHODS)
def test_confidences_are_probabilities(explainer, method):
    result = explainer.explain(FISH, method, settings=explainer.settings.replace(n=30, k=30))
    confidences = [vote.confidence for vote in (result, *result.runners_up)]
    assert result.calibrated
    assert len(confidences) > 1
    assert confidences == sorted(confidences, reverse=True)
    assert 0.9 < confidences[0] < sum(confidences) <= 1 + 1e-9


def test_a_small_class_can_win_with_few_votes(explainer):
    smallest = min(explainer.gallery.classes, key=explainer.gallery.classes.get)
    result = explainer.explain(next((EXAMPLES / smallest).iterdir()), settings=explainer.settings.replace(k=50))
    assert result.label == smallest
    assert result.votes < max(vote.votes for vote in result.runners_up)


def test_only_strangers_are_unfamiliar(explainer):
    assert not any(explainer.explain(example.path).unfamiliar for example in list_photos(EXAMPLES, "test"))
    for stranger in (Image.new("RGB", (300, 200), "white"), Image.linear_gradient("L")):
        result = explainer.explain(stranger)
        assert result.unfamiliar
        assert result.label in explainer.gallery.classes
        assert result.confidence < 0.9


def test_six_photos_are_enough_to_know_a_stranger(small_gallery):
    explainer = Explainer.load(small_gallery)
    results = [explainer.explain(path) for path in (FISH, WINDMILL, EXAMPLES / "hammer" / "hammer_01.jpg")]
    assert [result.label for result in results[:2]] == ["fish", "windmill"]
    assert [result.unfamiliar for result in results] == [False, False, True]


def test_a_query_embedded_for_knn_alone_says_so(explainer):
    with pytest.raises(CorrDemoError, match='without "emd"'):
        explainer.explain(explainer.embed(FISH, methods=["knn"]))


@pytest.mark.parametrize("options", [{"recipe": "dino-base"}, {"backbone": "resnet50.tv_in1k"}], ids=str)
def test_other_backbones_work_in_the_same_way(small_source, tmp_path, options):
    explainer = Explainer.load(build_gallery(small_source, tmp_path, **options))
    for method in METHODS:
        assert [explainer.explain(photo, method).label for photo in (FISH, WINDMILL)] == ["fish", "windmill"]


def test_dogs_are_known_by_breed_and_birds_are_not(data, tmp_path):
    for breed in (data / "imagewoof" / "train").iterdir():
        (tmp_path / "dogs" / breed.name).mkdir(parents=True)
        for photo in sorted(breed.iterdir())[:8]:
            (tmp_path / "dogs" / breed.name / photo.name).symlink_to(photo)
    explainer = Explainer.load(build_gallery(tmp_path / "dogs", tmp_path / "gallery"))
    dogs = {photo: explainer.explain(photo.path) for photo in list_photos(data / "imagewoof", "test")[::8]}
    assert np.mean([result.label == photo.label for photo, result in dogs.items()]) >= 0.8
    assert np.mean([result.unfamiliar for result in dogs.values()]) <= 0.05
    birds = list_photos(data / "CUB_200_2011", "train")[::600]
    assert all(explainer.explain(bird.path, "knn").unfamiliar for bird in birds)


def test_a_doubtful_pair_counts_without_being_drawn(explainer):
    usual = BoxRules.read(explainer.classifier.fitted.scorer["box_rules"])
    strict = with_rules(explainer, least_likeness=0.99, counted_likeness=usual.least_likeness)
    ours, theirs = (each.explain(FISH).neighbors[0] for each in (strict, explainer))
    assert (len(ours.pairs), ours.score) == (1, pytest.approx(theirs.score))
    assert ours.undrawn_term == pytest.approx(sum(pair.term for pair in theirs.pairs) - ours.pairs[0].term, abs=1e-6)
    assert "the other patches and the whole photo the rest" in how_much_is_drawn(ours)
