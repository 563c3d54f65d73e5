from fractions import Fraction

import pytest
import torch
from photos import FISH
from seeded import GOLDEN, normal, write_checkpoint

from corr_demo import CorrDemoError, Explainer, build_gallery
from corr_demo.common.digests import file_digest
from corr_demo.models.checkpoints import read_checkpoint
from corr_demo.models.matching.head import square_grid
from corr_demo.models.matching.weights import load_matcher
from corr_demo.models.runtime import Runtime

RUNTIME = Runtime.choose()
DEVICE = RUNTIME.device


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    yield {sharing: write_checkpoint(folder / f"pas_{sharing}.pt", sharing) for sharing in ("psi", "iso", "full")}
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(autouse=True)
def exact_convolutions():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def assert_near(actual, expected, tolerance):
    torch.testing.assert_close(actual.cpu(), torch.tensor(expected), atol=tolerance, rtol=0)


@pytest.mark.parametrize("sharing", ["psi", "iso", "full"])
def test_head_gives_the_golden_scores_and_points(checkpoints, sharing):
    head, golden = load_matcher(checkpoints[sharing], RUNTIME).head, GOLDEN[sharing]
    source = normal("source", (1, 1024, 15, 15))
    target = source.roll((2, -3), (2, 3)) + 0.5 * normal("target", source.shape)
    source, target = head.describe(source.to(DEVICE)), head.describe(target.to(DEVICE))

    [[scores]] = head.scores(source, target, torch.arange(900, device=DEVICE))
    assert_near(scores[465, 15::30], golden["scores_row_465_every_30th"], 1e-3)
    assert_near(scores.mean(), golden["scores_mean"], 1e-3)
    assert_near(scores.max(), golden["scores_max"], 1e-3)
    points = square_grid(torch.linspace(18, 222, 7, device=DEVICE))
    assert_near(head.transfer(source, target, points / 120 - 1)[0] * 120 + 120, golden["transferred_xy"], 0.1)


@pytest.mark.usefixtures("float32")
def test_towers_give_the_golden_features(checkpoints):
    matcher = load_matcher(checkpoints["psi"], Runtime.choose())
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    for role in ("source", "target"):
        pixels = 255 * (normal(f"{role} image", (1, 3, 240, 240)).permute(0, 2, 3, 1) * std + mean)
        maps = matcher.feature_maps(pixels, role)
        assert maps.shape == (1, 1024, 15, 15)
        assert_near(maps[0, :16, 7, 4], GOLDEN["backbone"][f"{role}_first_16_channels_at_y7_x4"], 2e-3)


def test_a_gallery_carries_the_published_matcher_and_names_it(checkpoints, small_source, tmp_path):
    link = tmp_path / "pas_iso.pt"
    link.hardlink_to(checkpoints["iso"])
    built = build_gallery(small_source, tmp_path / "gallery", matcher=link)
    link.unlink()
    result = Explainer.load(built).explain(FISH, "chm")
    assert result.to_dict()["matcher"] == "published-iso"
    assert result.neighbors[0].pairs


def test_a_checkpoint_cannot_run_code(tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    torch.save({"learner.chm4d.weight": Payload()}, tmp_path / "pas_psi.pt")
    with pytest.raises(CorrDemoError, match="not a checkpoint of plain tensors"):
        load_matcher(tmp_path / "pas_psi.pt", RUNTIME)
    assert not marker.exists()


def test_another_networks_checkpoint_is_refused(tmp_path):
    torch.save({"fc.weight": torch.zeros(2)}, tmp_path / "other.pt")
    with pytest.raises(CorrDemoError, match=r"not a CHM matcher: it lacks 'learner\.chm4d\.weight'"):
        load_matcher(tmp_path / "other.pt", RUNTIME)


def test_a_checkpoint_in_torchs_first_format_is_trusted_only_if_it_is_a_published_one(tmp_path, monkeypatch):
    old = {"weight": torch.ones(2), "share": Fraction(1, 3)}
    torch.save(old, path := tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(ValueError, match="not a checkpoint of plain tensors"):
        read_checkpoint(path)
    monkeypatch.setattr("corr_demo.models.checkpoints.PUBLISHED_MD5", {file_digest(path, "md5")})
    assert read_checkpoint(path)["weight"].tolist() == [1, 1]
