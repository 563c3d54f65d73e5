"""The fast code against the plain implementations, and against the answers that 0.6.0 gave."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
from photos import FISH, STARTER
from PIL import Image
from plain_dino import PlainDino
from seeded import DATA

from corr_demo import Explainer, Settings, build_gallery
from corr_demo.common.bundled import EXAMPLES
from corr_demo.images.framing import Frame
from corr_demo.images.photos import Photo, open_photo
from corr_demo.models.backbones import Backbone
from corr_demo.models.runtime import Runtime
from corr_demo.research.plain import PlainScorer


@pytest.mark.usefixtures("float32")
def test_scores_are_the_plain_implementations(source_copy, tmp_path):
    # At this size no resize rounds differently; and without patches, the gallery too starts from its display copies.
    for path in source_copy.glob("*/*"):
        Image.open(path).resize((320, 256)).save(path)
    query = open_photo(Image.open(FISH).resize((320, 256)))
    explainer = Explainer.load(build_gallery(source_copy, tmp_path / "gallery", recipe="paper", patches=False), "cpu")
    plain = PlainScorer(explainer.gallery.encoder.matcher)
    for method in ("emd", "chm"):
        neighbors = explainer.explain(query, method, settings=Settings(n=3, k=3)).neighbors
        expected = plain.scores(query, [Photo.from_copy(each.jpeg, each.size) for each in neighbors], method)
        assert [each.score for each in neighbors] == pytest.approx(expected, rel=2e-3)
        assert len(expected) == 3


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize(("method", "k"), [("knn", 8), ("emd", 8), ("chm", 2)])
@pytest.mark.parametrize("name", ["monument", "hammer"])
def test_the_default_recipe_is_its_plain_implementation(name, method, k):
    explainer, path = Explainer.load(device="cpu"), EXAMPLES / name / f"{name}_01.jpg"
    plain = PlainDino(explainer.gallery.folder, explainer.gallery.encoder.matcher)
    result, query = (
        explainer.explain(path, method, settings=explainer.settings.replace(n=k, k=k, evidence=0.1)),
        plain.describe(path),
    )
    assert result.frame == pytest.approx(query.frame, abs=0.01)
    found = {
        each.source: plain.score(query, plain.describe(STARTER / each.source), each.source, method, 0.1)
        for each in result.candidates
    }
    for neighbor in result.neighbors:
        score, pairs = found[neighbor.source]
        assert neighbor.score == pytest.approx(score, abs=1e-3)  # the gallery's patches are rounded to a byte
        ours, theirs = Frame(result.size, result.frame), Frame(neighbor.size, neighbor.frame)
        assert [(each.query_box, each.neighbor_box) for each in neighbor.pairs] == [
            (ours.cell_box(cell, 16, 2), theirs.cell_box(partner, 16, 2)) for cell, partner in pairs
        ]
    voters = [(each.label, found[each.source][0]) for each in result.candidates]
    probabilities = plain.probabilities(voters, explainer.gallery.classes, method, result.familiarity)
    assert result.probabilities == pytest.approx(probabilities, rel=0.01)


@pytest.mark.usefixtures("float32")
def test_what_0_6_0_fitted_to_the_starter_answers_as_it_did(tmp_path, pin_frame):
    for part in (Explainer.load().gallery.folder, DATA / "starter-0.6.0"):
        shutil.copytree(part, tmp_path, dirs_exist_ok=True)
    explainer = Explainer.load(tmp_path, "cpu")
    for name, methods in json.loads((DATA / "starter-answers.json").read_text()).items():
        pin_frame(json.loads((DATA / "starter-frames.json").read_text())[name])
        query = explainer.embed(EXAMPLES / name)
        for method, (label, confidence, neighbors) in methods.items():
            result = explainer.explain(query, method)
            assert (result.label, result.confidence) == (label, pytest.approx(confidence, abs=1e-3))
            for neighbor, (source, score, boxes) in zip(result.neighbors, neighbors, strict=True):
                assert (neighbor.source, neighbor.score) == (source, pytest.approx(score, abs=1e-3))
                corners = [each.query_box[:2] + each.neighbor_box[:2] for each in neighbor.pairs]
                np.testing.assert_allclose(corners, boxes, atol=0.1)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("name", ["resnet26", "resnet26d", "resnext50_32x4d", "seresnet50", "resnetblur50", "resnet18"])
def test_a_prepared_network_gives_timms_maps(name):
    torch.manual_seed(0)
    network, pixels = timm.create_model(name, zero_init_last=False).eval(), torch.randint(256, (2, 64, 64, 3))
    mean, std = (255 * torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = network.forward_features(((pixels - mean) / std).permute(0, 3, 1, 2)).detach()
    assert (Backbone(network, -1, Runtime.choose("cpu"))(pixels) - expected).norm() < 1e-4 * expected.norm()
