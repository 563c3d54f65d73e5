"""How strongly each cell of a photo speaks for each class, and learning that from the photos' labels alone."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.scoring.discriminant import whitening_of
from corr_demo.classify.scoring.metric import affine, cell_attention
from corr_demo.classify.scoring.mining import distinctive_parts
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.cells import cell_means

_BEST_CELLS = 0.04  # the share of a photo's cells that decides its class
_ATTENTION, _LEAST_ATTENTION = 1.5, 0.3  # the weight of log attention in choosing them, and what every cell gets
_ONE_DEVIATION = 0.88  # about the quantile that lies there, which a small part does not move
_RIVALS, _RIVALS_WEIGHT = 3, 0.25  # logits are already relative to all the other classes
_WHITENING_PHOTOS, _WHITENING_CELLS, _RIDGE = 1000, 12, 0.1
_EPOCHS, _BATCH_PHOTOS, _MOST_STEPS = 12, 32, 600
_CLEAR_LOGIT = 10
_RATE, _WEIGHT_DECAY = 6e-3, 0.05


@dataclass(frozen=True)
class Evidence:
    """Each cell's logit for each class, in Q photos."""

    cells: Tensor  # (Q, classes, M)
    totals: Tensor  # (Q, classes): each class's logit for the photo, which is the mean of its best cells

    @classmethod
    def of(cls, patches: Tensor, attention: Tensor, evidence_map: Tensor) -> "Evidence":
        cells = cell_means(affine(patches, evidence_map)).mT
        return cls(cells, _mean_of_best(cells, cell_attention(attention), _BEST_CELLS))

    def against_rivals(self, classes: Tensor) -> Tensor:
        """Return how much each cell favours each of the `classes` over its strongest rivals: (Q, K) → (Q, K, M)."""
        totals, count = self.totals, self.cells.shape[1]
        others = totals[:, None].expand(-1, classes.shape[1], -1).scatter(2, classes[..., None], -torch.inf)
        rivals = others.topk(max(min(_RIVALS, count - 1), 1)).indices
        blank = torch.zeros_like(others)
        weights = blank.scatter(2, rivals, -_RIVALS_WEIGHT / rivals.shape[2]).scatter(2, classes[..., None], 1)
        return standing_out(weights @ self.cells)


def standing_out(logits: Tensor) -> Tensor:
    """Say how far each cell is above its photo's usual one, (..., M), in standard deviations unless those are small.

    So a part is strong evidence if the rest of the photo is not, whatever the number of classes.
    """
    ordered, cells = logits.sort().values, logits.shape[-1]
    usual, high = ordered[..., cells // 2, None], ordered[..., int(_ONE_DEVIATION * cells), None]
    return (logits - usual) / (high - usual).clamp_min(1)


def own_evidence(store: PhotoStore, labels: Tensor, evidence_map: Tensor) -> Tensor:
    """Return how far each cell of each photo stands out for that photo's own class: (photos, M)."""
    batches = torch.arange(len(store)).split(_BATCH_PHOTOS)
    logits = (store.patches(some) @ evidence_map[:-1].T[labels[some], :, None] for some in batches)
    return torch.cat([standing_out(cell_means(each)[..., 0]) for each in logits])


def fit_evidence(store: PhotoStore, labels: Tensor, generator: torch.Generator) -> Tensor:
    """Fit an affine map from cells to logits, (C + 1, classes), so that a photo's best cells predict its label.

    This is multiple-instance learning. It starts from each class's most distinctive part. Unless those are clear, it
    looks at the mean of all cells at first and narrows to the best few, so that it does not fix on the wrong part.
    """
    across, classes = store.encoder.config.grid - 1, int(labels.max()) + 1
    mean, whitening = _whitening(store, across**2, generator)
    grid = torch.arange(across**2, device=store.device).view(across, across)

    def cells_of(photos: Tensor, cells: Tensor) -> Tensor:
        return store.cells(photos, cells.flatten().expand(len(photos), -1)) - mean

    weights, offsets = mean.new_zeros(len(mean), classes), mean.new_zeros(classes)
    embeddings = store.embeddings(range(len(store)))
    parts = distinctive_parts(lambda some: cells_of(some, grid[::2, ::2]) @ whitening, embeddings, labels.cpu())
    for label, part in parts.items():
        weights[:, label] = _CLEAR_LOGIT * part.clarity * part.weights
    head_start = sum(part.clarity for part in parts.values()) / classes
    optimiser = torch.optim.AdamW(
        [weights.requires_grad_(), offsets.requires_grad_()], weight_decay=_WEIGHT_DECAY, fused=True
    )
    steps = min(math.ceil(_EPOCHS * len(store) / _BATCH_PHOTOS), _MOST_STEPS)
    chances = labels.bincount()[labels].rsqrt().cpu()  # halfway to giving every class the same share
    attention = cell_attention(store.attention(range(len(store))))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / math.ceil(0.1 * steps), 1 - step / steps)
        batch = chances.multinomial(_BATCH_PHOTOS, replacement=True, generator=generator)
        # Cells overlap, so a quarter of them cover the photo.
        some = grid[step % 2 :: 2, step // 2 % 2 :: 2].flatten()
        cells, share = cells_of(batch, some), _BEST_CELLS ** min(head_start + 2 * step / steps, 1)
        with torch.enable_grad():
            totals = _mean_of_best((cells @ (whitening @ weights)).mT, attention[batch][:, some], share)
            F.cross_entropy(totals + offsets, labels[batch]).backward()
        optimiser.step()
        optimiser.zero_grad()
    linear = whitening @ weights.detach()
    return torch.cat([linear, (offsets.detach() - mean @ linear)[None]])


def _mean_of_best(logits: Tensor, attention: Tensor, share: float) -> Tensor:
    """Average each class's best cells: (B, classes, M) → (B, classes). Those on the subject get a head start."""
    order = (
        logits.detach() + _ATTENTION * (attention / attention.mean(1, keepdim=True) + _LEAST_ATTENTION).log()[:, None]
    )
    return logits.gather(2, order.topk(max(round(share * logits.shape[2]), 2), sorted=False).indices).mean(2)


def _whitening(store: PhotoStore, cells: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return the cells' mean, and a map that gives them unit variance. Rare parts then stand out."""
    batches = torch.arange(min(len(store), _WHITENING_PHOTOS)).split(_BATCH_PHOTOS)
    drawn = (torch.randint(cells, (len(some), _WHITENING_CELLS), generator=generator) for some in batches)
    sample = torch.cat([store.cells(some, each.to(store.device)) for some, each in zip(batches, drawn, strict=True)])
    mean = sample.mean((0, 1))
    sample = (sample - mean).flatten(0, 1)
    covariance = sample.T @ sample / len(sample)
    ridge = max(_RIDGE, len(mean) / len(sample)) * max(float(covariance.trace()), 1e-6) / len(mean)
    whitening = whitening_of(covariance, ridge)
    return mean, whitening / (sample @ whitening).std().clamp_min(1e-3)
