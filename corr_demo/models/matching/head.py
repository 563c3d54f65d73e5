"""The CHM network after its backbone: correlate, vote, filter, and read off where points land.

Points are (x, y) in unit coordinates, from -1 to 1 across the picture. Cells are numbered row by row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from corr_demo.models.matching.hough import HoughLayer
from corr_demo.models.matching.sharing import Sharing
from corr_demo.models.runtime import worth_computing

_CPU_PAIRS_AT_ONCE = 2  # more would push the volumes out of the processor's cache
_COMPILED_PAIRS_AT_ONCE, _GPU_PAIRS_AT_ONCE = 16, 50

Votes = Callable[[Tensor], tuple[Tensor, ...]]


@dataclass(frozen=True)
class HeadConfig:
    """A head's sizes. The defaults are the published network's."""

    sharing: Sharing = "psi"
    channels: int = 1024
    width: int = 256  # channels after the projection
    scales: tuple[int, ...] = (11, 15, 21)
    side: int = 15  # cells a side in the 6D layer's volume
    fine_side: int = 30  # cells a side in the 4D layer's volume
    radius: int = 2  # the kernels' radius; at 0 a match gets no votes from others
    extent: float = 1.0  # the unit coordinate of the outermost cells
    sigma: float = 17.0  # the width of the soft-argmax's Gaussian, in cells
    reach: float = 0.1  # the soft sampler's radius, in unit coordinates


def resize(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, (side, side), mode="bilinear", align_corners=True)


def square_grid(steps: Tensor) -> Tensor:
    """Return every (x, y) whose coordinates are among `steps`, row by row."""
    return torch.cartesian_prod(steps, steps).flip(1)


def softplus(values: Tensor) -> Tensor:
    """Compute softplus several times as fast on a CPU as torch does, by skipping log1p's extra precision."""
    return (values.clamp_max(20).exp() + 1).log().maximum(values)


def mutual_filter(scores: Tensor, column_maxima: Tensor) -> Tensor:
    """Compute C · (C / row maximum) · (C / column maximum), which favours matches that both sides choose."""
    tiny = torch.finfo(scores.dtype).tiny
    return scores * (scores / scores.amax(-1, keepdim=True).clamp_min(tiny)) * (scores / column_maxima.clamp_min(tiny))


def kernel_softmax(scores: Tensor, side: int, sigma: float) -> Tensor:
    """Take a softmax over each row's side² cells, after damping rival peaks with a Gaussian around its best cell."""
    best = scores.max(-1, keepdim=True).indices
    steps = torch.arange(side, device=scores.device)
    along_y, along_x = (torch.exp(-((steps - centre) ** 2) / (2 * sigma**2)) for centre in (best // side, best % side))
    return (scores * (along_y[..., :, None] * along_x[..., None, :]).flatten(-2)).softmax(-1)


def soft_sampler(points: Tensor, cells: Tensor, reach: float) -> Tensor:
    """Return each point's weights on the cells within `reach` of it: (..., P, 2) and (cells, 2) → (..., P, cells)."""
    distances = ((points[..., None, :] - cells).square().sum(-1) + 1e-5).sqrt()
    return F.normalize((reach - distances).clamp_min(0), p=1, dim=-1)


class Voting(nn.Module):
    """The costly part of a head, with its kernels as they are now: cosines, then votes in 6D and in 4D."""

    def __init__(self, head: "HoughHead", dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.vote6d, self.vote4d, self._dtype = head.vote6d, head.vote4d, dtype
        self._spectra6d, self._spectra4d = head.vote6d.spectra(dtype), head.vote4d.spectra(dtype)
        self._axes = (len(head.config.scales), head.config.side, head.config.side)

    def forward(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Score pairs of descriptions, (B, 2, side², scales, width).

        Return the scores, (B, source y, target y, source x, target x), and each target cell's highest.
        """
        sources, targets = pairs.to(self._dtype).transpose(2, 3).flatten(2, 3).unbind(1)
        cosines = (sources @ targets.transpose(1, 2)).relu_().view(-1, *self._axes, *self._axes)
        # Sigmoid and softplus are monotonic, so taking maxima first gives the same result with less work.
        coarse = self.vote6d(cosines.permute(0, 2, 5, 1, 4, 3, 6).contiguous().flatten(3, 4), self._spectra6d).sigmoid()
        fine = self.vote4d(coarse[:, :, :, None], self._spectra4d)
        return fine, fine.amax(1, keepdim=True).amax(3)


class HoughHead(nn.Module):
    cells: Tensor

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.config = config
        self.projections = nn.ModuleList(
            nn.Conv2d(config.channels, config.width, 3, padding=1, bias=False) for _ in config.scales
        )
        self.vote6d = HoughLayer(config.sharing, config.radius, config.side, config.side, len(config.scales))
        self.vote4d = HoughLayer(config.sharing, config.radius, config.side, config.fine_side)
        steps = torch.linspace(-config.extent, config.extent, config.fine_side)
        self.register_buffer("cells", square_grid(steps), persistent=False)

    def describe(self, maps: Tensor) -> Tensor:
        """Compute all that matching needs from one photo: (B, channels, h, w) → (B, side², scales, width)."""
        scaled = [
            resize(F.normalize(project(resize(maps, side)), dim=1), self.config.side)
            for project, side in zip(self.projections, self.config.scales, strict=True)
        ]
        return torch.stack(scaled, dim=1).flatten(3).permute(0, 3, 1, 2).contiguous()

    def features_at(self, descriptions: Tensor, points: Tensor) -> Tensor:
        """Sample unit features at the middle scale, for matching without votes: points (B, P, 2) → (B, P, width)."""
        maps = descriptions[:, :, descriptions.shape[2] // 2].float().mT.unflatten(2, (self.config.side, -1))
        sampled = F.grid_sample(maps, points[:, None] / self.config.extent, padding_mode="border", align_corners=True)
        return F.normalize(sampled[:, :, 0].mT, dim=-1)

    def scores(self, sources: Tensor, targets: Tensor, rows: Tensor, voting: Votes | None = None) -> Iterator[Tensor]:
        """Yield how well the source cells `rows` match each target cell, in batches: (B, rows, fine_side²).

        `sources` and `targets` come from `describe`. The targets are divided equally among the sources, in order.
        `voting` may be a faster form of this head's own `Voting`.
        """
        voting = voting or Voting(self)
        owners = torch.arange(len(targets), device=targets.device) // (len(targets) // len(sources))
        row_y, row_x = rows // self.config.fine_side, rows % self.config.fine_side
        on_a_cpu = _CPU_PAIRS_AT_ONCE if isinstance(voting, Voting) else _COMPILED_PAIRS_AT_ONCE
        at_once = on_a_cpu if targets.is_cpu else _GPU_PAIRS_AT_ONCE
        for owner, target in zip(owners.split(at_once), targets.split(at_once), strict=True):
            fine, column_maxima = voting(torch.stack([sources[owner].float(), target.float()], 1))
            wanted = fine.transpose(2, 3)[:, row_y, row_x]
            yield mutual_filter(softplus(wanted.flatten(2)), softplus(column_maxima.flatten(2)))

    def landing(self, sources: Tensor, targets: Tensor, points: Tensor, voting: Votes | None = None) -> Tensor:
        """Return each point's probabilities over the target's cells: (P, 2) or (B, P, 2) → (B, P, fine_side²)."""
        weights = soft_sampler(points, self.cells, self.config.reach)
        rows = worth_computing(weights.flatten(0, -2).any(0))  # cells near no point need no scores
        weights, landings = weights[..., rows].expand(len(targets), -1, -1), []
        for scores in self.scores(sources, targets, rows, voting):
            some, weights = weights[: len(scores)], weights[len(scores) :]
            landings.append(some @ kernel_softmax(scores, self.config.fine_side, self.config.sigma))
        return torch.cat(landings)

    def transfer(self, sources: Tensor, targets: Tensor, points: Tensor, voting: Votes | None = None) -> Tensor:
        """Return the expected position of the source's points in each target: (B, P, 2)."""
        return self.landing(sources, targets, points, voting) @ self.cells
