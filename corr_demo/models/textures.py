"""The colour and fine texture of each cell, straight from the pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.models.cells import cell_means

_OPPONENT_COLOURS = ((1 / 3, 1 / 3, 1 / 3), (0.5, -0.5, 0), (0.25, 0.25, -0.5))  # grey, red to green, yellow to blue
_FAINT = 4  # out of 255; compression changes contrasts that are weaker than this
_CONTRAST_WEIGHT, _COLOUR_WEIGHT = 4, 1 / 64


def cell_textures(pixels: Tensor, grid: int) -> Tensor:
    """Give each cell's mean colour and its contrasts at two scales: (B, side, side, 3) → (B, cells, 9)."""
    to_opponents = torch.tensor(_OPPONENT_COLOURS).to(pixels.device, non_blocking=True)
    colours = (pixels.float() @ to_opponents.T).permute(0, 3, 1, 2)
    contrasts = []
    for _ in range(2):
        coarse = F.avg_pool2d(colours, 2)
        contrasts.append(F.adaptive_avg_pool2d((colours - F.interpolate(coarse, scale_factor=2)).abs(), grid))
        colours = coarse
    strengths, means = (torch.cat(contrasts, 1) + _FAINT).log(), F.adaptive_avg_pool2d(colours, grid)
    return cell_means(torch.cat([_CONTRAST_WEIGHT * strengths, _COLOUR_WEIGHT * means], 1).flatten(2).mT)
