"""What both re-rankers start from, and what they return. A photo has M patches; there are N pairs of photos."""

import math
from itertools import repeat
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
    flow_rows: Tensor | None = None  # (N, rows): the cells that those stand for
    flow_columns: Tensor | None = None  # (N, columns)

    def split(self, count: int) -> list["Correspondences"]:
        """On the CPU, `count` pairs each."""
        parts = [repeat(None) if each is None else each.cpu().split(count) for each in self]
        return list(map(Correspondences._make, zip(*parts, strict=False)))

    def importance_maps(self, at: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The query's and one candidate's, as squares. They are copies: a view would keep all N alive."""
        both = np.stack([self.query_importance.numpy()[at], self.candidate_importance.numpy()[at]])
        ours, theirs = both.reshape(2, math.isqrt(both.shape[1]), -1)
        return ours, theirs

    def flow(self, at: int) -> NDArray[np.float32] | None:
        """One candidate's flow between all the cells: (M, M)."""
        if self.flows is None or self.flow_rows is None or self.flow_columns is None:
            return None
        flow = np.zeros((self.query_importance.shape[1],) * 2, np.float32)
        flow[self.flow_rows.numpy()[at, :, None], self.flow_columns.numpy()[at]] = self.flows.numpy()[at]
        return flow


def compare(queries: Tensor, candidates: Tensor) -> Comparison:
    """Unnormalised patches, (Q, M, C) and (N, M, C), where each query has an equal run of the candidates.

    The CC maps are the row and column sums of their dot products.
    """
    count, cells, width = queries.shape
    products = (candidates.view(count, -1, width) @ queries.mT).view(-1, cells, cells).mT
    ours = queries.norm(dim=-1).repeat_interleave(len(candidates) // count, 0)
    lengths = ours[:, :, None] * candidates.norm(dim=-1)[:, None, :]
    cosines = (products / lengths.clamp_min(torch.finfo(lengths.dtype).tiny)).contiguous()
    return Comparison(cosines, products.sum(2), products.sum(1))
