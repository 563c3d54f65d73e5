"""The CHM network after its backbone: correlate, vote, filter, and read off where points land.

Points are (x, y) in unit coordinates, from -1 to 1 across the picture. Cells are numbered row by row.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from corr_demo.matching.hough import HoughLayer
from corr_demo.matching.sharing import Sharing

_CPU_PAIRS_AT_ONCE = 2  # more would push the volumes out of the processor's cache


@dataclass(frozen=True)
class HeadConfig:
    """A head's sizes. The defaults are the published network's."""

    sharing: Sharing = "psi"
    channels: int = 1024
    width: int = 256  # of a projected feature
    scales: tuple[int, ...] = (11, 15, 21)
    side: int = 15  # of the 6D layer's volume
    fine_side: int = 30  # of the 4D layer's
    radius: int = 2  # of the kernels; at 0 a match gets no votes from others
    extent: float = 1.0  # the unit coordinate of the outermost cells
    sigma: float = 17.0  # of the soft-argmax's Gaussian, in cells
    reach: float = 0.1  # of the soft sampler, in unit coordinates


def resize(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, (side, side), mode="bilinear", align_corners=True)


def square_grid(steps: Tensor) -> Tensor:
    """Every (x, y) whose coordinates are among `steps`, row by row."""
    return torch.cartesian_prod(steps, steps).flip(1)


def mutual_filter(scores: Tensor, column_maxima: Tensor) -> Tensor:
    """C · (C / row maximum) · (C / column maximum), which favours matches that both sides choose."""
    tiny = torch.finfo(scores.dtype).tiny
    return scores * (scores / scores.amax(-1, keepdim=True).clamp_min(tiny)) * (scores / column_maxima.clamp_min(tiny))


def kernel_softmax(scores: Tensor, side: int, sigma: float) -> Tensor:
    """Softmax over the side² cells of each row, after a Gaussian around the row's best cell damps rival peaks."""
    best = scores.max(-1, keepdim=True).indices
    steps = torch.arange(side, device=scores.device)
    along_y, along_x = (torch.exp(-((steps - centre) ** 2) / (2 * sigma**2)) for centre in (best // side, best % side))
    return (scores * (along_y[..., :, None] * along_x[..., None, :]).flatten(-2)).softmax(-1)


def soft_sampler(points: Tensor, cells: Tensor, reach: float) -> Tensor:
    """Each point's weights on the cells within `reach` of it: (..., P, 2) and (cells, 2) → (..., P, cells)."""
    distances = ((points[..., None, :] - cells).square().sum(-1) + 1e-5).sqrt()
    return F.normalize((reach - distances).clamp_min(0), p=1, dim=-1)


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
        """All that one photo contributes to a match: (B, channels, h, w) → (B, side², scales, width)."""
        scaled = [
            resize(F.normalize(project(resize(maps, side)), dim=1), self.config.side)
            for project, side in zip(self.projections, self.config.scales, strict=True)
        ]
        return torch.stack(scaled, dim=1).flatten(3).permute(0, 3, 1, 2).contiguous()

    def features_at(self, descriptions: Tensor, points: Tensor) -> Tensor:
        """Unit features at the middle scale, for matching without votes. Points (B, P, 2) → (B, P, width)."""
        maps = descriptions[:, :, descriptions.shape[2] // 2].float().mT.unflatten(2, (self.config.side, -1))
        sampled = F.grid_sample(maps, points[:, None] / self.config.extent, padding_mode="border", align_corners=True)
        return F.normalize(sampled[:, :, 0].mT, dim=-1)

    def scores(self, sources: Tensor, targets: Tensor, rows: Tensor) -> Tensor:
        """How well the source cells `rows` match each target cell: (B, rows, fine_side²).

        `sources` and `targets` are descriptions, paired by position; a single source serves every target.
        """
        spectrum6d, spectrum4d = self.vote6d.spectrum(), self.vote4d.spectrum()
        at_once = _CPU_PAIRS_AT_ONCE if targets.is_cpu else len(targets)
        scores = []
        for source, target in zip(sources.expand_as(targets).split(at_once), targets.split(at_once), strict=True):
            cosines = torch.einsum("bimd,bjnd->bijmn", source, target).relu_()
            # Sigmoid and softplus keep order, so maxima are taken before them, and they see far fewer values.
            coarse = self.vote6d(cosines, spectrum6d).amax(-1).sigmoid()
            fine = self.vote4d(coarse, spectrum4d).squeeze(-1)
            scores.append(mutual_filter(F.softplus(fine[:, rows]), F.softplus(fine.amax(1, keepdim=True))))
        return torch.cat(scores)

    def landing(self, sources: Tensor, targets: Tensor, points: Tensor) -> Tensor:
        """Each point's probabilities over the target's cells: (P, 2) or (B, P, 2) → (B, P, fine_side²)."""
        weights = soft_sampler(points, self.cells, self.config.reach)
        rows = weights.flatten(0, -2).any(0).nonzero().squeeze(1)  # cells near no point need no scores
        scores = self.scores(sources, targets, rows)
        return weights[..., rows] @ kernel_softmax(scores, self.config.fine_side, self.config.sigma)

    def transfer(self, sources: Tensor, targets: Tensor, points: Tensor) -> Tensor:
        """Where the source's points are expected in each target: (B, P, 2)."""
        return self.landing(sources, targets, points) @ self.cells
