"""A literal version of the paper's method, with no caching or batching. Tests check the fast code against it."""

from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import transforms

from corr_demo.images.framing import Frame
from corr_demo.images.photos import Photo
from corr_demo.models.backbones import load_pretrained
from corr_demo.models.matching.head import HoughHead, kernel_softmax, mutual_filter, soft_sampler, square_grid
from corr_demo.models.matching.hough import HoughLayer
from corr_demo.models.matching.matchers import Matcher
from corr_demo.recipes import PAPER

_BOXES, _THRESHOLD = PAPER.settings.boxes, PAPER.settings.threshold


class PlainScorer:
    """Scores a query's candidates one by one, on the CPU."""

    def __init__(self, matcher: Matcher) -> None:
        self._network, self._matcher = load_pretrained(PAPER.encoder.backbone)[0].eval(), matcher
        steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()]
        self._prepare = transforms.Compose([*steps, transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])

    @torch.inference_mode()
    def patches(self, photo: Photo) -> Tensor:
        return self._network.forward_features(self._prepare(photo.image)[None])[0].flatten(1).T

    @torch.inference_mode()
    def scores(self, query: Photo, candidates: Sequence[Photo], method: str) -> list[float]:
        ours, scores = self.patches(query), []
        source = self._matcher.describe([query], [Frame.centre_crop(query.size, 256, 224)], "source")[0]
        for candidate in candidates:
            theirs = self.patches(candidate)
            products, cosines = ours @ theirs.T, F.normalize(ours) @ F.normalize(theirs).T
            if method == "emd":
                flows = sinkhorn(1 - cosines, products.sum(1) / products.sum(), products.sum(0) / products.sum())
                scores.append((flows * cosines).flatten()[flows.flatten().topk(_BOXES).indices].sum())
                continue
            target = self._matcher.describe([candidate], [Frame.centre_crop(candidate.size, 256, 224)], "target")[0]
            landed = transfer(self._matcher.head, source, target, square_grid(torch.linspace(-6 / 7, 6 / 7, 7)))
            x, y = ((landed + 1) / 2 * 7).long().clamp(0, 6).T
            weights = products.sum(1) - products.sum(1).min()
            important = weights / weights.max() >= _THRESHOLD
            scores.append((cosines[torch.arange(49), 7 * y + x] * important).topk(_BOXES).values.mean())
        return [float(score) for score in scores]


def sinkhorn(costs: Tensor, rows: Tensor, columns: Tensor, iterations: int = 100) -> Tensor:
    kernel, u = torch.exp(-costs / 0.05), torch.ones_like(rows)
    for _ in range(iterations):
        v = columns / (kernel.T @ u)
        u = rows / (kernel @ v)
    return u[:, None] * kernel * v


def transfer(head: HoughHead, source: Tensor, target: Tensor, points: Tensor) -> Tensor:
    """Move points from one photo to another, given their descriptions of shape (cells, scales, width)."""
    config = head.config
    cosines = torch.einsum("imd,jnd->ijmn", source, target).relu()
    coarse = votes(head.vote6d, cosines.reshape(*[config.side] * 4, *cosines.shape[2:])).sigmoid().amax((4, 5))
    fine = F.softplus(votes(head.vote4d, resize_positions(coarse[..., None, None], config.fine_side)))
    scores = fine.view(config.fine_side**2, -1)
    landing = kernel_softmax(mutual_filter(scores, scores.amax(0)), config.fine_side, config.sigma)
    return soft_sampler(points, head.cells, config.reach) @ landing @ head.cells


def votes(layer: HoughLayer, volume: Tensor) -> Tensor:
    """Cross-correlate a zero-padded volume with the layer's kernel, one tap at a time."""
    kernel = layer.kernel()
    padded = F.pad(volume, [taps // 2 for taps in reversed(kernel.shape) for _ in range(2)])
    total = torch.zeros_like(volume) + layer.bias
    for tap in product(*map(range, kernel.shape)):
        window = tuple(slice(start, start + length) for start, length in zip(tap, volume.shape, strict=True))
        total.addcmul_(padded[window], kernel[tap])
    return total


def resize_positions(volume: Tensor, side: int) -> Tensor:
    for axis in range(4):
        lines = volume.movedim(axis, -1)
        resized = F.interpolate(lines.flatten(1, -2), side, mode="linear", align_corners=True)
        volume = resized.view(*lines.shape[:-1], side).movedim(-1, axis)
    return volume
