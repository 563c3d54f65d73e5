"""Cells: every square of `span`×`span` patches, numbered row by row.

The paper's are single patches. The fitted recipes' have a span of 2, so neighbouring cells overlap.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def cell_means(patches: Tensor) -> Tensor:
    """(B, grid², C) → (B, (grid − 1)², C)."""
    maps = patches.unflatten(1, (math.isqrt(patches.shape[1]), -1))
    rows = maps[:, 1:] + maps[:, :-1]
    return ((rows[:, :, 1:] + rows[:, :, :-1]) / 4).flatten(1, 2)


def patches_of(cells: Tensor, grid: int) -> Tensor:
    """The numbers of each cell's patches: (...) → (..., 4)."""
    return (cells + cells // (grid - 1))[..., None] + cells.new_tensor([0, 1, grid, grid + 1])


def centres_of(cells: Tensor, grid: int, span: int = 2) -> Tensor:
    """In unit coordinates: (...) → (..., 2)."""
    across = grid - span + 1
    return (torch.stack([cells % across, cells // across], dim=-1) + span / 2) / grid * 2 - 1


def cells_around(points: Tensor, grid: int, span: int = 2) -> Tensor:
    """The cell whose centre is nearest each point."""
    column, row = ((points + 1) / 2 * grid - (span - 1) / 2).long().clamp(0, grid - span).unbind(-1)
    return row * (grid - span + 1) + column


def cell_mask(cells: Tensor, like: Tensor) -> Tensor:
    """1 at the cells and 0 elsewhere, in the shape of `like`, (..., M)."""
    return torch.zeros_like(like).index_fill(-1, cells, 1)


def disjoint_cells(ranked: Sequence[int], count: int, grid: int) -> list[int]:
    """The first cell, then the first that overlaps none before it, up to `count` of them."""
    places: list[tuple[int, int]] = []
    for cell in ranked:
        row, column = divmod(cell, grid - 1)
        if all(abs(row - taken_row) > 1 or abs(column - taken_column) > 1 for taken_row, taken_column in places):
            places.append((row, column))
            if len(places) == count:
                break
    return [row * (grid - 1) + column for row, column in places]
