"""What the default recipe promises of an answer."""

from itertools import combinations

import numpy as np
import pytest
from photos import FISH, STARTER, WINDMILL, scene
from PIL import Image

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.classify.methods import METHODS
from corr_demo.common.bundled import EXAMPLES
from corr_demo.datasets.sources import list_photos

CORR = ["emd", "chm"]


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
def test_every_neighbour_matches_the_same_five_separate_boxes(explainer, method):
    for example in list_photos(EXAMPLES, "test"):
        neighbors = explainer.explain(example.path, method, settings=explainer.settings.replace(n=20)).neighbors
        [boxes] = {tuple(pair.query_box for pair in neighbor.pairs) for neighbor in neighbors}
        assert len(boxes) == 5
        assert max(overlap(*two) for two in combinations(boxes, 2)) <= 0


def test_asking_for_more_boxes_than_fit_gives_those_that_do(explainer):
    pairs = explainer.explain(FISH, settings=explainer.settings.replace(boxes=64)).neighbors[0].pairs
    assert 25 <= len(pairs) < 64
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
