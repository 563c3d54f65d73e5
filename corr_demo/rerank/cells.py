"""The cells of the fitted recipes: every square of 2×2 patches, numbered row by row. Neighbouring cells overlap."""

import math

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


def centres_of(cells: Tensor, grid: int) -> Tensor:
    """In unit coordinates: (...) → (..., 2)."""
    return (torch.stack([cells % (grid - 1), cells // (grid - 1)], dim=-1) + 1) / grid * 2 - 1


def cells_around(points: Tensor, grid: int) -> Tensor:
    """The cell whose centre is nearest each point."""
    column, row = ((points + 1) / 2 * grid - 1).round().long().clamp(0, grid - 2).unbind(-1)
    return row * (grid - 1) + column


def disjoint_cells(importance: Tensor, count: int, grid: int) -> Tensor:
    """The most important cell, then the most important that overlaps none before it, up to `count` of them."""
    places: list[tuple[int, int]] = []
    for cell in importance.argsort(descending=True, stable=True).tolist():
        row, column = divmod(cell, grid - 1)
        if all(abs(row - taken_row) > 1 or abs(column - taken_column) > 1 for taken_row, taken_column in places):
            places.append((row, column))
            if len(places) == count:
                break
    return torch.tensor([row * (grid - 1) + column for row, column in places], device=importance.device)
