"""The Hough voting layer: a zero-padded cross-correlation in 4 or 6 dimensions, done in a Hartley basis.

The axes come in pairs, the source's with the target's, and a pair's basis is cas(θ) = cos(θ) + sin(θ) of its plane
waves. All of it is real, so every transform is a small matrix product at any precision, with the padding, the cropping
and a preceding resize folded in. Since cas(θ − φ) = cos(φ) · cas(θ) − sin(φ) · cas(−θ), a kernel that is even in each
pair only scales the coefficients. Any other also brings in those of the opposite waves.
"""

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from corr_demo.models.matching.sharing import Sharing, position_groups, scale_groups


def _cas(angles: Tensor) -> Tensor:
    return angles.cos() + angles.sin()


def _angles(count: int, period: int, start: int, stop: int) -> Tensor:
    """Return the phase of each of the first `count` frequencies at each position from `start` up to `stop`."""
    return 2 * math.pi / period * torch.outer(torch.arange(count).double(), torch.arange(start, stop).double())


def _pair_angles(first: Tensor, second: Tensor) -> Tensor:
    """Add two axes' phases: (frequency of the first axis, frequency of the second, pair of positions)."""
    return (first[:, None, :, None] + second[:, None, :]).flatten(2)


def _position_matrices(side: int, out_side: int, radius: int) -> dict[str, Tensor]:
    """Return the matrices that transform a pair of position axes to the Hartley basis and back.

    The transform has two steps. The source axis gives the cosine and sine of each non-redundant frequency, and the
    target axis turns those two into the coefficients of each wave and of its opposite.
    """
    period = out_side + radius  # the shortest period at which the kernel wraps around onto padding only
    half = period // 2 + 1
    signs = torch.tensor([1.0, -1.0]).double()[:, None]
    angles = _angles(period, period, 0, out_side)
    source = torch.stack([angles[:half].cos(), angles[:half].sin()], dim=1)
    waves = signs * angles[:, None]
    target = torch.stack([_cas(waves), signs * _cas(-waves)], dim=2)
    copies = torch.where(2 * torch.arange(half) % period == 0, 2, 1)[:, None, None]
    resize = F.interpolate(torch.eye(side).double()[None], out_side, mode="linear", align_corners=True)[0].T
    taps = _angles(period, period, -radius, radius + 1)
    return {
        "source_in": (source @ resize).view(2 * half, side),
        "target_in": (target @ resize).view(2 * period, 2 * side),
        "source_out": (source / copies).flatten(0, 1).T,
        "target_out": target.view(2 * period, 2 * out_side).T,
        "position_taps": (signs * _pair_angles(taps[:half], taps)[:, :, None]).flatten(1, 2),
    }


def _scale_matrices(scales: int, radius: int) -> dict[str, Tensor]:
    """Return the matrices for the pair of scale axes, which are short enough to transform in one step."""
    period = scales + radius
    angles, taps = _angles(period, period, 0, scales), _angles(period, period, -radius, radius + 1)
    scale_in = _cas(_pair_angles(angles, angles)).flatten(0, 1)
    return {"scale_in": scale_in, "scale_taps": _pair_angles(taps, taps).flatten(0, 1)}


class HoughLayer(nn.Module):
    """Lets each match vote for the matches around it: out[x] = bias + Σ_t kernel[t] · in[x + t], at its best scales.

    With `scales` = 1 the layer is 4D. Positions are first resized from `side` to `out_side`, bilinearly with aligned
    corners.
    """

    position_group: Tensor
    scale_group: Tensor
    group_sizes: Tensor
    source_in: Tensor
    target_in: Tensor
    scale_in: Tensor
    source_out: Tensor
    target_out: Tensor
    position_taps: Tensor
    scale_taps: Tensor

    def __init__(self, sharing: Sharing, radius: int, side: int, out_side: int, scales: int = 1) -> None:
        super().__init__()
        scale_radius = min(radius, scales // 2)
        self.register_buffer("position_group", position_groups(sharing, radius), persistent=False)
        self.register_buffer("scale_group", scale_groups(sharing, scale_radius), persistent=False)
        self.weight = nn.Parameter(torch.zeros(int(self.scale_group.max()) + 1, int(self.position_group.max()) + 1))
        self.bias = nn.Parameter(torch.zeros(()))
        group_sizes = torch.outer(self.scale_group.flatten().bincount(), self.position_group.flatten().bincount())
        matrices = _position_matrices(side, out_side, radius) | _scale_matrices(scales, scale_radius)
        for name, matrix in (matrices | {"group_sizes": group_sizes}).items():
            self.register_buffer(name, matrix.float().contiguous(), persistent=False)
        # For y, x and scale, whether a term of the kernel is odd in that pair.
        self._terms = list(product([False, True] if sharing == "full" else [False], repeat=3))
        self._gain = 1 / ((out_side + radius) ** 4 * (scales + scale_radius) ** 2)

    def kernel(self) -> Tensor:
        """Return the kernel's taps: (source y, source x, target y, target x, source scale, target scale).

        A tap is its group's parameter divided by the group's size.
        """
        return (self.weight / self.group_sizes)[self.scale_group, self.position_group[..., None, None]]

    def spectra(self, dtype: torch.dtype) -> list[Tensor]:
        """Return the kernel's terms in the Hartley basis. This costs as much as voting on one volume, so reuse them."""
        taps = self.position_taps.shape[2]
        kernel = self._gain * self.kernel().permute(0, 2, 4, 5, 1, 3).reshape(taps, -1, taps)
        spectra = []
        for term in self._terms:
            y, x, scale = (
                -angles.sin() if odd else angles.cos()
                for odd, angles in zip(term, (self.position_taps, self.position_taps, self.scale_taps), strict=True)
            )
            rest = (scale @ kernel @ x.flatten(0, 1).T).flatten(1)
            spectra.append((rest.T @ y.mT).view(len(y), len(scale), -1, y.shape[1]).to(dtype))
        return spectra

    def forward(self, volumes: Tensor, spectra: list[Tensor]) -> Tensor:
        """Vote on volumes (B, source y, target y, pair of scales, source x, target x).

        The result is float32 and has no axis of scales, since only the best pair of scales is kept.
        """
        count, side, _, scales, _, _ = volumes.shape
        out, waves, dtype = len(self.source_out), len(self.target_in), spectra[0].dtype
        source_in, target_in, scale_in, source_out, target_out = (
            each.to(dtype) for each in (self.source_in, self.target_in, self.scale_in, self.source_out, self.target_out)
        )
        values = source_in @ volumes.to(dtype).view(count, side, -1)
        # y's waves go last, so rows stay long. OpenVINO converts `transpose`, but not `mT`.
        values = values.view(-1, 2 * side, scales * side**2).transpose(1, 2) @ target_in.T
        values = source_in @ values.view(-1, side, side * waves)
        values = target_in @ values.view(-1, 2 * side, waves)
        if scales > 1:
            values = scale_in @ values.view(count * len(spectra[0]), scales, -1)
        values = self._multiply(values.view(count, *spectra[0].shape), spectra)
        if scales > 1:
            values = scale_in.T @ values.flatten(3).flatten(0, 1)
        values = target_out @ values.view(-1, waves, waves)
        values = source_out @ values.view(-1, len(source_in), out * waves)
        values = target_out @ values.view(-1, scales * out**2, waves).transpose(1, 2)
        votes = (source_out @ values.view(count, len(source_in), -1)).view(count, out, out, scales, out, out)
        return (votes.amax(3) if scales > 1 else votes.squeeze(3)).float() + self.bias

    def _multiply(self, coefficients: Tensor, spectra: list[Tensor]) -> Tensor:
        """Apply the kernel to coefficients (B, y's source frequency, scales' wave, x's wave, the rest of y's wave)."""
        if len(spectra) == 1:
            return coefficients.mul_(spectra[0])
        period = math.isqrt(coefficients.shape[2])
        waves = coefficients.unflatten(4, (-1, 2)).unflatten(3, (-1, 2)).unflatten(2, (period, period))
        total = torch.zeros_like(coefficients)
        for (odd_y, odd_x, odd_scale), spectrum in zip(self._terms, spectra, strict=True):
            opposite = waves.flip(
                [axis for axis, odd in ((7, odd_y), (5, odd_x), (2, odd_scale), (3, odd_scale)) if odd]
            )
            total.addcmul_((opposite.roll((1, 1), (2, 3)) if odd_scale else opposite).view_as(total), spectrum)
        return total
