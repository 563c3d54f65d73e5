"""What both re-rankers start from, and what they return. A photo has M patches; there are N candidates."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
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
    terms: Tensor  # (N, boxes): what each pair adds to the score
    drawn: Tensor  # (N, boxes): False where there were too few pairs to fill a place
    query_importance: Tensor  # (N, M)
    candidate_importance: Tensor  # (N, M)
    flows: Tensor | None = None  # (N, rows, columns), for EMD
    flow_cells: tuple[Tensor, Tensor] | None = None  # the cells that those rows and columns stand for

    def importance_maps(self, at: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The query's and one candidate's, as squares. They are copies: a view would keep all N alive."""
        both = torch.stack([self.query_importance[at], self.candidate_importance[at]]).cpu().numpy()
        ours, theirs = both.reshape(2, math.isqrt(both.shape[1]), -1)
        return ours, theirs

    def flow(self, at: int) -> NDArray[np.float32] | None:
        """One candidate's flow between all the cells: (M, M)."""
        if self.flows is None or self.flow_cells is None:
            return None
        rows, columns = (cells[at].cpu().numpy() for cells in self.flow_cells)
        flow = np.zeros((self.query_importance.shape[1],) * 2, np.float32)
        flow[rows[:, None], columns] = self.flows[at].cpu().numpy()
        return flow


def compare(query: Tensor, candidates: Tensor) -> Comparison:
    """Unnormalised patches, (M, C) and (N, M, C). The CC maps are the row and column sums of their dot products."""
    products = (candidates @ query.T).mT
    lengths = query.norm(dim=-1)[:, None] * candidates.norm(dim=-1)[:, None, :]
    cosines = (products / lengths.clamp_min(torch.finfo(lengths.dtype).tiny)).contiguous()
    return Comparison(cosines, products.sum(2), products.sum(1))
