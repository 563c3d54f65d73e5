import json
import pickle

import numpy as np
import pytest
import timm
import torch
from photos import FISH, WINDMILL
from PIL import Image
from torchvision import transforms

from corr_demo import CorrDemoError, Explainer, Settings, evaluate
from corr_demo.classify.methods import METHODS
from corr_demo.common.bundled import EXAMPLES
from corr_demo.images.photos import open_photo
from corr_demo.models.backbones import Network
from corr_demo.models.dino import Dino
from corr_demo.models.encoders import Features
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import DINO_SMALL


@pytest.mark.parametrize("method", METHODS)
def test_a_result_has_the_public_names(any_explainer, method):
    result = any_explainer.explain(FISH, method, settings=any_explainer.settings.replace(n=10, k=5))
    assert (result.label, result.unfamiliar) == ("fish", False)
    assert (result.confidence == result.votes / 5) == (result.recipe == "paper")
    assert result.votes + sum(vote.votes for vote in result.runners_up) == 5
    assert result.matcher == ("bundled-psi" if method == "chm" else None)
    scores = [neighbor.score for neighbor in result.neighbors]
    assert scores == sorted(scores, reverse=True)
    assert {neighbor.source.split("/")[0] for neighbor in result.neighbors} == {"fish"}
    assert len(result.neighbors[0].pairs) == (0 if method == "knn" else 5)

    plain = result.to_dict()
    assert json.loads(json.dumps(plain)) == plain
    assert plain["neighbors"][0]["source"] == result.neighbors[0].source
    assert b"torch" not in pickle.dumps(result)


@pytest.mark.parametrize("method", [*METHODS, "linear"])
def test_every_class_has_a_probability(any_explainer, method):
    result = any_explainer.explain(FISH, method, settings=any_explainer.settings.replace(n=12, k=12))
    assert list(result.probabilities) == any_explainer.classes
    assert sum(result.probabilities.values()) == pytest.approx(1)
    assert max(result.probabilities.values()) == result.confidence
    assert all(result.probabilities[vote.label] == vote.confidence for vote in (result, *result.runners_up))
    assert result.to_dict()["probabilities"] == result.probabilities


def test_emd_exposes_its_flow_and_importance_maps(any_explainer):
    result = any_explainer.explain(FISH)
    neighbor, shape = result.neighbors[0], (7, 7) if result.recipe == "paper" else (15, 15)
    np.testing.assert_allclose(neighbor.flow.sum(1).reshape(shape), neighbor.query_importance, atol=1e-5)
    np.testing.assert_allclose(
        neighbor.flow.sum(0).reshape(shape), neighbor.importance, atol=1e-3 if result.recipe == "paper" else 3e-3
    )


@pytest.mark.usefixtures("float32")
def test_features_are_the_papers(paper):
    crop = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()])
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    network = timm.create_model("resnet50.tv_in1k", pretrained=True).eval()
    explainer = Explainer.load(paper.gallery.folder, "cpu")
    for path in (FISH, WINDMILL):
        query, pixels = explainer.embed(path), crop(Image.open(path))
        # One resize in place of a resize and a crop: the same but for rounding.
        np.testing.assert_allclose(
            open_photo(path).crop(query.frame.box, (224, 224)), 255 * pixels.permute(1, 2, 0), atol=2.01
        )
        expected = network.forward_features(normalise(pixels)[None])[0].flatten(1).T.detach().numpy()
        assert np.linalg.norm(Features(*query.features).patches[0] - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.1)])
def test_dino_gives_timms_tokens(precision, tolerance, monkeypatch):
    monkeypatch.setenv("CORR_DEMO_PRECISION", precision)
    network = timm.create_model(DINO_SMALL.encoder.backbone, pretrained=True, img_size=(98, 140)).eval()
    image = Image.open(FISH).resize((140, 98))
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = network.forward_features(normalise(transforms.ToTensor()(image))[None])[0].detach()
    seen = Dino(Runtime.choose("cpu"))(torch.from_numpy(np.array(image))[None])
    assert (torch.cat([seen.summary, seen.maps[-1][0].flatten(1).T]) - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("method", METHODS)
def test_path_image_and_pickled_query_agree(explainer, method):
    query = pickle.loads(pickle.dumps(explainer.embed(WINDMILL)))
    expected = explainer.explain(str(WINDMILL), method)
    assert explainer.explain(query, method) == expected
    assert explainer.explain(Image.open(WINDMILL), method) == expected


@pytest.mark.parametrize("method", ["emd", "chm"])
def test_a_score_does_not_depend_on_the_other_candidates(any_explainer, method):
    explainer = any_explainer
    query = explainer.embed(WINDMILL)
    scores = []
    for n in (1, 3, 8, 50):
        neighbors = explainer.explain(query, method, settings=Settings(n=n, k=min(n, 10), ties="rank")).neighbors
        scores += [(neighbor.source, neighbor.score) for neighbor in neighbors]
    assert len(dict(scores)) < len(scores) - 2
    for source, score in scores:
        assert score == pytest.approx(dict(scores)[source], abs=1e-6)


def test_only_the_query_goes_through_a_network(explainer, paper, monkeypatch):
    batches, normalise = [], Network._normalise
    monkeypatch.setattr(
        Network, "_normalise", lambda self, pixels: batches.append(len(pixels)) or normalise(self, pixels)
    )
    paper.explain(FISH, "emd")
    assert batches == [1]
    query = explainer.embed(FISH)
    for method in METHODS:
        explainer.explain(query, method)
        explainer.explain(query, method, focus=[(175, 130)])
    assert batches == [1, 1, 1]  # a glance and a close look, which serves the matcher too


def test_settings_change_the_vote_and_the_boxes(any_explainer):
    explainer = any_explainer
    result = explainer.explain(FISH, settings=explainer.settings.replace(n=50, k=20, boxes=2))
    assert sum(vote.votes for vote in (result, *result.runners_up)) == 20
    assert [len(neighbor.pairs) for neighbor in result.neighbors] == [2] * 5
    strict = explainer.explain(FISH, "chm", settings=explainer.settings.replace(threshold=1.0))
    assert {len(neighbor.pairs) for neighbor in strict.neighbors} == {1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 500}, "109 photos"),
        ({"k": 51}, "cannot exceed n"),
        ({"k": 0}, "at least 1"),
        ({"boxes": 65}, "64 cells"),
        ({"whole_photo": -1}, "from 0 to 1"),
        ({"threshold": 1.5}, "from 0 to 1"),
        ({"emd_weights": "even"}, "cc or uniform"),
    ],
)
def test_impossible_settings_are_named(explainer, changes, message):
    with pytest.raises(CorrDemoError, match=message):
        explainer.explain(FISH, settings=explainer.settings.replace(**changes))


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_photos_give_finite_scores(explainer, size, method):
    result = explainer.explain(Image.new("RGB", size), method)
    assert np.isfinite([neighbor.score for neighbor in result.neighbors]).all()


@pytest.mark.parametrize(
    ("points", "message"), [([(9999, 1)], "outside"), ([1, 2], "pairs"), ([(np.nan, 1)], "outside")]
)
def test_transfer_refuses_bad_points(explainer, points, message):
    with pytest.raises(CorrDemoError, match=message):
        explainer.transfer(FISH, WINDMILL, points)


def test_the_starter_knows_most_of_its_held_out_examples(explainer):
    for row in evaluate(EXAMPLES, explainer)["methods"].values():
        assert row["n"] == 8
        assert row["top1"] >= 75
