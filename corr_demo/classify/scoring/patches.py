"""What the paper's EMD and CHM start from. A photo has M patches; there are N pairs of photos."""

from typing import NamedTuple

import torch
from torch import Tensor


class PatchCosines(NamedTuple):
    cosines: Tensor  # (N, M, M): query patch, candidate patch
    query_cc: Tensor  # (N, M): the query's cross-correlation map against each candidate
    candidate_cc: Tensor  # (N, M)


def compare(queries: Tensor, candidates: Tensor) -> PatchCosines:
    """Compare unnormalised patches, (Q, M, C) and (N, M, C), where each query has an equal run of the candidates.

    The cross-correlation maps are the row and column sums of their dot products.
    """
    count, cells, width = queries.shape
    products = (candidates.view(count, -1, width) @ queries.mT).view(-1, cells, cells).mT
    ours = queries.norm(dim=-1).repeat_interleave(len(candidates) // count, 0)
    lengths = ours[:, :, None] * candidates.norm(dim=-1)[:, None, :]
    cosines = (products / lengths.clamp_min(torch.finfo(lengths.dtype).tiny)).contiguous()
    return PatchCosines(cosines, products.sum(2), products.sum(1))
