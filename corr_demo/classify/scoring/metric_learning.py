"""Fitting a `Metric`: a closed-form start, then a short training of the cells' map and their saliency."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.scoring.discriminant import discriminant
from corr_demo.classify.scoring.metric import Metric, affine
from corr_demo.common.numbering import members_by
from corr_demo.gallery.store import PhotoStore

_MOST_PHOTOS, MOST_CLASSES = 8000, 1000  # a metric carries over to the rest, so its cost can stay bounded
_START_CELLS, _STEP_CELLS = 6, 16
_EPOCHS, _BATCH_PHOTOS = 20, 64
_SALIENCY_WIDTH = 64
_RATE, _WEIGHT_DECAY, _DROPOUT = 2e-3, 0.05, 0.1
_LOGIT_SCALE = 24


def fit_metric(store: PhotoStore, labels: Tensor, weights: Tensor, generator: torch.Generator) -> Metric:
    """Learn from cells that are drawn as often as their `weights` say, which are (photos, M) on the CPU."""
    labels = labels.unique(return_inverse=True)[1].to(store.device)

    def draw(photos: Tensor, count: int) -> Tensor:
        return store.cells(photos, weights[photos].multinomial(count, generator=generator).to(store.device))

    cells = torch.cat([draw(batch, _START_CELLS) for batch in torch.arange(len(store)).split(_BATCH_PHOTOS)])

    # Training sees standardised features, whatever the backbone's scale.
    mean = cells.mean((0, 1))
    deviation = (cells - mean).std().clamp_min(1e-6)
    cells = (cells - mean) / deviation
    cell_map = discriminant(cells, labels)
    hidden = torch.randn(len(cell_map), _SALIENCY_WIDTH, generator=generator).to(store.device) / (3 * len(mean)) ** 0.5
    metric = Metric(
        photo_map=discriminant(store.embeddings(range(len(store)))[:, None], labels),
        cell_map=cell_map / affine(cells, cell_map).std().clamp_min(1e-6),
        saliency_hidden=hidden,
        saliency_out=hidden.new_zeros(_SALIENCY_WIDTH + 1, 1),
    )
    described = metric.cells(cells).mean(1)
    prototypes = described.new_zeros(int(labels.max()) + 1, described.shape[1]).index_add_(0, labels, described)
    prototypes = F.normalize(prototypes) * prototypes.shape[1] ** 0.5 / 4

    trained = [metric.cell_map, metric.saliency_hidden, metric.saliency_out, prototypes]
    steps = _EPOCHS * len(store) // _BATCH_PHOTOS
    optimiser = torch.optim.AdamW([each.requires_grad_() for each in trained], weight_decay=_WEIGHT_DECAY, fused=True)
    chances = labels.bincount()[labels].rsqrt().cpu()  # halfway to giving every class the same share
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / (0.1 * steps), 1 - step / steps)
        batch = chances.multinomial(_BATCH_PHOTOS, replacement=True, generator=generator)
        features = (draw(batch, _STEP_CELLS) - mean) / deviation
        kept = torch.rand(len(batch), 1, len(mean), generator=generator).to(store.device) > _DROPOUT
        with torch.enable_grad():
            _loss(metric, prototypes, features * kept / (1 - _DROPOUT), labels[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
    for each in trained:
        each.requires_grad_(False)

    def for_raw_features(matrix: Tensor) -> Tensor:
        return torch.cat([matrix[:-1] / deviation, affine(-mean[None] / deviation, matrix)])

    return replace(
        metric, cell_map=for_raw_features(metric.cell_map), saliency_hidden=for_raw_features(metric.saliency_hidden)
    )


def _loss(metric: Metric, prototypes: Tensor, features: Tensor, labels: Tensor) -> Tensor:
    """A photo's cells, weighted by their saliency, have to be nearest the prototype of its class."""
    pooled = (metric.saliency(features).softmax(1)[..., None] * metric.cells(features)).sum(1)
    return F.cross_entropy(_LOGIT_SCALE * pooled @ F.normalize(prototypes).T, labels)


def training_sample(labels: Tensor, generator: torch.Generator) -> Tensor:
    """Choose all the photos, or else an even share from each of the largest classes."""
    order = torch.randperm(len(labels), generator=generator)
    classes = sorted(members_by(labels[order]), key=len, reverse=True)[:MOST_CLASSES]
    turns = torch.cat([torch.arange(len(members)) for members in classes])
    return order[torch.cat(classes)[turns.argsort(stable=True)[:_MOST_PHOTOS]]]
