"""The fast code against the plain implementation."""

import pytest
import timm
import torch
from photos import FISH
from PIL import Image

from corr_demo import Explainer, Settings, build_gallery
from corr_demo.backbones import Backbone
from corr_demo.hardware import pick_device
from corr_demo.images import Photo, open_photo
from corr_demo.study.plain import PlainScorer


@pytest.mark.usefixtures("float32")
def test_scores_are_the_plain_implementations(source_copy, tmp_path):
    # At this size no resize rounds differently; and without patches, the gallery too starts from its display copies.
    for path in source_copy.glob("*/*"):
        Image.open(path).resize((320, 256)).save(path)
    query = open_photo(Image.open(FISH).resize((320, 256)))
    explainer = Explainer.load(build_gallery(source_copy, tmp_path / "gallery", recipe="paper", patches=False), "cpu")
    plain = PlainScorer(explainer.encoder.matcher)
    for method in ("emd", "chm"):
        neighbors = explainer.explain(query, method, settings=Settings(n=3, k=3)).neighbors
        expected = plain.scores(query, [Photo.from_copy(each.jpeg, each.size) for each in neighbors], method)
        assert [each.score for each in neighbors] == pytest.approx(expected, rel=2e-3)
        assert len(expected) == 3


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("name", ["resnet26", "resnet26d", "resnext50_32x4d", "seresnet50", "resnetblur50", "resnet18"])
def test_a_packed_network_gives_timms_maps(name):
    torch.manual_seed(0)
    network, pixels = timm.create_model(name, zero_init_last=False).eval(), torch.randint(256, (2, 64, 64, 3))
    mean, std = (255 * torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = network.forward_features(((pixels - mean) / std).permute(0, 3, 1, 2)).detach()
    assert (Backbone(network, -1, pick_device("cpu"))(pixels) - expected).norm() < 1e-4 * expected.norm()
