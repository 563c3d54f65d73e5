from itertools import product

import pytest
import torch
import torch.nn.functional as F

from corr_demo.matching.hough import HoughLayer
from corr_demo.matching.sharing import position_groups


def cross_correlate(volumes, kernel):
    """The definition, one tap at a time."""
    padded = F.pad(volumes, [taps // 2 for taps in reversed(kernel.shape) for _ in range(2)])
    total = torch.zeros_like(volumes)
    for tap in product(*map(range, kernel.shape)):
        window = (slice(start, start + length) for start, length in zip(tap, volumes.shape[1:], strict=True))
        total += kernel[tap] * padded[(slice(None), *window)]
    return total


def resize_positions(volumes, side):
    for axis in range(1, 5):
        lines = volumes.movedim(axis, -1)
        resized = F.interpolate(lines.flatten(1, -2), side, mode="linear", align_corners=True)
        volumes = resized.view(*lines.shape[:-1], side).movedim(-1, axis)
    return volumes


@pytest.mark.parametrize(("sharing", "groups"), [("psi", 55), ("iso", 15), ("full", 625)])
def test_number_of_shared_parameters(sharing, groups):
    assert len(position_groups(sharing, 2).unique()) == groups


@pytest.mark.parametrize("sharing", ["psi", "iso", "full"])
@pytest.mark.parametrize(("radius", "side", "out_side", "scales"), [(2, 5, 5, 3), (2, 4, 8, 1), (0, 4, 4, 3)])
@torch.no_grad()
def test_layer_is_a_zero_padded_cross_correlation(sharing, radius, side, out_side, scales):
    torch.manual_seed(0)
    layer = HoughLayer(sharing, radius, side, out_side, scales)
    layer.weight.normal_()
    layer.bias.fill_(0.3)
    volumes = torch.rand(2, side, side, side, side, scales, scales)
    expected = cross_correlate(resize_positions(volumes, out_side), layer.kernel()) + 0.3
    torch.testing.assert_close(layer(volumes, layer.spectrum()).view_as(expected), expected, atol=2e-4, rtol=0)
