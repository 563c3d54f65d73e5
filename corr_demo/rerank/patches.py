"""What both re-rankers start from, and what they return. A photo has M patches; there are N candidates."""

from typing import NamedTuple

import torch
from torch import Tensor


class Comparison(NamedTuple):
    cosines: Tensor  # (N, M, M): query patch, candidate patch
    query_cc: Tensor  # (N, M): the query's cross-correlation map against each candidate
    candidate_cc: Tensor  # (N, M)


class Correspondences(NamedTuple):
    scores: Tensor  # (N,), higher is better
    query_cells: Tensor  # (N, boxes), strongest pair first
    candidate_cells: Tensor  # (N, boxes)
    similarities: Tensor  # (N, boxes)
    drawn: Tensor  # (N, boxes): False where there were too few pairs to fill a place
    query_importance: Tensor  # (N, M)
    candidate_importance: Tensor  # (N, M)
    flows: Tensor | None = None  # (N, M, M), for EMD


def compare(query: Tensor, candidates: Tensor) -> Comparison:
    """Unnormalised patches, (M, C) and (N, M, C). The CC maps are the row and column sums of their dot products."""
    products = (candidates @ query.T).mT
    lengths = query.norm(dim=-1)[:, None] * candidates.norm(dim=-1)[:, None, :]
    cosines = (products / lengths.clamp_min(torch.finfo(lengths.dtype).tiny)).contiguous()
    return Comparison(cosines, products.sum(2), products.sum(1))
