import pytest
import torch

from corr_demo.models.matching.hough import HoughLayer
from corr_demo.models.matching.sharing import position_groups
from corr_demo.research import plain


@pytest.mark.parametrize(("sharing", "groups"), [("psi", 55), ("iso", 15), ("full", 625)])
def test_number_of_shared_parameters(sharing, groups):
    assert len(position_groups(sharing, 2).unique()) == groups


@pytest.mark.parametrize("sharing", ["psi", "iso", "full"])
@pytest.mark.parametrize(
    ("radius", "side", "out_side", "scales"), [(2, 5, 5, 3), (2, 4, 4, 3), (2, 4, 8, 1), (0, 4, 4, 3)]
)
@torch.no_grad()
def test_layer_is_a_zero_padded_cross_correlation(sharing, radius, side, out_side, scales):
    torch.manual_seed(0)
    layer = HoughLayer(sharing, radius, side, out_side, scales)
    layer.weight.normal_()
    layer.bias.fill_(0.3)
    volumes = torch.rand(2, side, side, side, side, scales, scales)
    found = layer(volumes.flatten(5).permute(0, 1, 3, 5, 2, 4).contiguous(), layer.spectra(torch.float32))
    for volume, votes in zip(volumes, found, strict=True):
        expected = plain.votes(layer, plain.resize_positions(volume, out_side)).amax((4, 5))
        torch.testing.assert_close(votes.transpose(1, 2), expected, atol=2e-4, rtol=0)
