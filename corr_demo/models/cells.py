"""Work with cells, which are the squares of `span`×`span` patches, numbered row by row.

A cell is what a box is drawn around. Its span is 1, as in the paper, or 2, in which case neighbouring cells overlap.
"""

import math

import torch
from torch import Tensor


def cell_means(patches: Tensor, span: int = 2) -> Tensor:
    """Return each cell's mean patch: (B, grid², C) → (B, (grid − span + 1)², C)."""
    if span == 1:
        return patches
    maps = patches.unflatten(1, (math.isqrt(patches.shape[1]), -1))
    rows = maps[:, 1:] + maps[:, :-1]
    return ((rows[:, :, 1:] + rows[:, :, :-1]) / 4).flatten(1, 2)


def patches_of(cells: Tensor, grid: int) -> Tensor:
    """Return the numbers of each 2×2 cell's patches: (...) → (..., 4)."""
    first = cells + cells // (grid - 1)
    return torch.stack([first, first + 1, first + grid, first + grid + 1], dim=-1)


def means_at(patches: Tensor, cells: Tensor) -> Tensor:
    """Return the mean patch of the given 2×2 cells only, in float32: (B, grid², C) and (B, P) → (B, P, C)."""
    count, area, _ = patches.shape
    wanted = patches_of(cells, math.isqrt(area)) + area * torch.arange(count, device=cells.device)[:, None, None]
    return patches.flatten(0, 1).index_select(0, wanted.flatten()).view(*wanted.shape, -1).float().mean(2)


def centres_of(cells: Tensor, grid: int, span: int = 2) -> Tensor:
    """Return each cell's centre in unit coordinates: (...) → (..., 2)."""
    across = grid - span + 1
    return (torch.stack([cells % across, cells // across], dim=-1) + span / 2) / grid * 2 - 1


def cells_around(points: Tensor, grid: int, span: int = 2) -> Tensor:
    """Return the cell whose centre is nearest to each point."""
    column, row = ((points + 1) / 2 * grid - (span - 1) / 2).long().clamp(0, grid - span).unbind(-1)
    return row * (grid - span + 1) + column


def cell_mask(cells: Tensor, like: Tensor) -> Tensor:
    """Return a mask in the shape of `like`, (..., M), that is 1 at the cells and 0 elsewhere."""
    return torch.zeros_like(like).index_fill(-1, cells, 1)


def boxes_first(ranked: Tensor, count: int, grid: int) -> tuple[Tensor, Tensor]:
    """Reorder each row of ranked cells, (Q, R), so that it starts with the best `count` that do not overlap.

    Cells are picked greedily. If too few are free of overlap, overlapping ones fill the remaining places, and the
    second result, (Q, count), is false for those.
    """
    places = torch.stack([ranked // (grid - 1), ranked % (grid - 1)])
    states, picks = torch.zeros_like(ranked), []  # 0 while free, 1 once overlapped, 2 once taken
    for _ in range(count):
        picks.append(pick := states.min(1, keepdim=True))
        near = (places - places.take_along_dim(pick.indices[None], 2)).abs().amax(0) <= 1
        states = states.maximum(near).scatter(1, pick.indices, 2)
    rest = (states // 2).argsort(stable=True)[:, :-count]
    order = torch.cat([*(pick.indices for pick in picks), rest], 1)
    return ranked.gather(1, order), torch.cat([pick.values for pick in picks], 1) == 0
