"""What `MetricScorer` learns from a gallery's labels: which cells matter, and how to compare cells and photos."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.models.cells import cell_means

_MOST_SALIENCY = 1.5  # unbounded, it would lead the boxes away from the subject
_SOFTENING = 2.0  # so that the best box does not outweigh all the others


@dataclass(frozen=True)
class Metric:
    """Four affine maps. Each is an (inputs + 1, outputs) matrix whose last row is the offset."""

    photo_map: Tensor
    cell_map: Tensor
    saliency_hidden: Tensor
    saliency_out: Tensor

    def photos(self, embeddings: Tensor) -> Tensor:
        """Map embeddings to unit vectors whose cosine is high for two photos of one class."""
        return F.normalize(affine(embeddings, self.photo_map), dim=-1)

    def cells(self, features: Tensor) -> Tensor:
        """Map cells in the same way, from the mean of their patches."""
        return F.normalize(affine(features, self.cell_map), dim=-1)

    def saliency(self, features: Tensor) -> Tensor:
        """Estimate how much more a cell says about the class than its attention suggests: (..., C) → (...) logits."""
        return self._saliency(affine(features, self.saliency_hidden))

    def importance(self, patches: Tensor, attention: Tensor) -> Tensor:
        """Return a logit for every cell: (B, grid², C) and (B, grid²) → (B, cells)."""
        saliency = self._saliency(cell_means(affine(patches, self.saliency_hidden)))
        return (saliency + cell_attention(attention).log()) / _SOFTENING

    def _saliency(self, hidden: Tensor) -> Tensor:
        return _MOST_SALIENCY * torch.tanh(affine(F.gelu(hidden), self.saliency_out)[..., 0] / _MOST_SALIENCY)


def affine(values: Tensor, matrix: Tensor) -> Tensor:
    return values @ matrix[:-1] + matrix[-1]


def cell_attention(attention: Tensor) -> Tensor:
    return cell_means(attention[..., None])[..., 0].clamp_min(1e-8)
