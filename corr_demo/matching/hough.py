"""The Hough voting layer: a zero-padded cross-correlation in 4 or 6 dimensions, done in the Fourier basis.

The volumes are at most 30 cells a side, so each axis's transform is one small matrix product. That takes any length,
and lets the padding, the cropping and a preceding resize be folded into the matrices.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from corr_demo.matching.sharing import Sharing, position_groups, scale_groups


class _Basis(NamedTuple):
    """One axis's transforms. Each matrix is (length, frequencies)."""

    analysis: Tensor
    kernel: Tensor
    synthesis: Tensor


def _fourier_basis(side: int, out_side: int, radius: int, *, half: bool = False) -> _Basis:
    """`half` drops the frequencies that mirror others, which one axis of a real volume can do."""
    period = out_side + radius  # the shortest at which a kernel wraps onto zeros only
    frequencies = torch.arange(period // 2 + 1 if half else period, dtype=torch.float64)
    copies = torch.where((2 * frequencies % period != 0) & half, 2, 1)

    def waves(positions: Tensor) -> Tensor:
        return torch.exp(2j * math.pi / period * torch.outer(positions, frequencies))

    resize = F.interpolate(torch.eye(side, dtype=torch.float64)[None], out_side, mode="linear", align_corners=True)[0]
    outputs = waves(torch.arange(out_side))
    return _Basis(
        analysis=resize.to(outputs.dtype) @ outputs.conj(),
        kernel=waves(torch.arange(-radius, radius + 1)),
        synthesis=outputs * copies / period,
    )


def _analyse(volumes: Tensor, matrices: list[Tensor]) -> Tensor:
    """Transform the leading axis and move it to the end, once for each matrix. (B, ...) → (B, frequencies)."""
    for matrix in matrices:
        volumes = volumes.reshape(len(volumes), len(matrix), -1).mT @ matrix
    return volumes.flatten(1)


def _synthesise(spectra: Tensor, matrices: list[Tensor]) -> Tensor:
    """The way back: transform the last axis and move it to the front."""
    for matrix in reversed(matrices):
        spectra = matrix @ spectra.reshape(len(spectra), -1, matrix.shape[1]).mT
    return spectra.flatten(1)


class HoughLayer(nn.Module):
    """Lets each match vote for the matches around it: out[x] = bias + Σ_t kernel[t] · in[x + t].

    The axes are (source y, source x, target y, target x, source scale, target scale); with `scales` = 1 the layer is
    4D. Positions are first resized from `side` to `out_side`, bilinearly with aligned corners.
    """

    position_group: Tensor
    scale_group: Tensor

    def __init__(self, sharing: Sharing, radius: int, side: int, out_side: int, scales: int = 1) -> None:
        super().__init__()
        scale_radius = min(radius, scales // 2)
        self.register_buffer("position_group", position_groups(sharing, radius), persistent=False)
        self.register_buffer("scale_group", scale_groups(sharing, scale_radius), persistent=False)
        self.weight = nn.Parameter(torch.zeros(int(self.scale_group.max()) + 1, int(self.position_group.max()) + 1))
        self.bias = nn.Parameter(torch.zeros(()))

        bases = [_fourier_basis(side, out_side, radius, half=axis == 0) for axis in range(4)]
        if scales > 1:  # the two scale axes are so short that one product does both
            bases.append(
                _Basis(*(torch.kron(matrix, matrix) for matrix in _fourier_basis(scales, scales, scale_radius)))
            )
        self._axes = range(len(bases))
        for axis, basis in enumerate(bases):
            for role, matrix in basis._asdict().items():
                self.register_buffer(f"{role}{axis}", matrix.to(torch.complex64), persistent=False)

    def kernel(self) -> Tensor:
        """All the taps, on the layer's six axes. A tap is its group's parameter over the group's size."""
        sizes = torch.outer(self.scale_group.flatten().bincount(), self.position_group.flatten().bincount())
        return (self.weight / sizes)[self.scale_group, self.position_group[..., None, None]]

    def spectrum(self) -> Tensor:
        """The kernel in the Fourier basis. It costs as much as a volume does, so compute it once for many."""
        return _analyse(self.kernel().to(torch.complex64)[None], self._matrices("kernel"))

    def forward(self, volumes: Tensor, spectrum: Tensor) -> Tensor:
        """Volumes (B, ...) in the layer's axis order → (B, out_side², out_side², scales²)."""
        first, *others = self._matrices("analysis")
        # The volumes are real, so the first and last products are too, on interleaved real and imaginary parts.
        halves = _analyse(volumes, [torch.view_as_real(first).flatten(1)])
        spectra = _analyse(torch.view_as_complex(halves.view(len(volumes), -1, 2)), others)
        first, *others = self._matrices("synthesis")
        halves = torch.view_as_real(_synthesise(spectra.mul_(spectrum), others))
        votes = _synthesise(halves, [torch.view_as_real(first.conj().resolve_conj()).flatten(1)])
        return votes.add_(self.bias).view(len(volumes), len(first) ** 2, len(first) ** 2, -1)

    def _matrices(self, role: str) -> list[Tensor]:
        return [getattr(self, f"{role}{axis}") for axis in self._axes]
