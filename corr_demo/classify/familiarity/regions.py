"""How far each cell of a photo is from anything in the gallery, in what it shows and in its colour and texture.

The network's patches notice a new disease. They miss a patch that was trained to pass for a class, but its pixels
give that away.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from corr_demo.classify.familiarity.limits import lowest_usual
from corr_demo.gallery.store import PhotoStore
from corr_demo.models.cells import cell_means
from corr_demo.models.crops import square_crops
from corr_demo.models.textures import cell_textures

PARTS = 4  # each part of the gallery gets its own prototypes, so that the other parts can stand in for it
_PROTOTYPES, _SAMPLES, _ROUNDS = 192, 8000, 4  # for each part
_TEXTURE_PHOTOS = 400
_TEXTURE_ALLOWANCE = 1.4  # for a sharper or brighter camera than the gallery's
_PHOTOS_AT_ONCE = 32


@dataclass(frozen=True)
class RegionModel:
    """The gallery's typical patches and textures. A novelty of 1 is the most that its own photos usually reach."""

    patch_mean: Tensor  # (C,)
    patches: Tensor  # (PARTS, prototypes, C)
    textures: Tensor  # (PARTS, prototypes, T)
    limits: Tensor  # the distances, of a patch and of a texture, that count as a novelty of 1

    @classmethod
    def fit(cls, store: PhotoStore, parts: Tensor, false_alarms: float) -> "RegionModel":
        """Learn from photos in random order. `parts` numbers each one's part, and keeps repeated shots together."""
        generator, every = torch.Generator().manual_seed(0), torch.arange(len(store))
        each_photo = min(-(-PARTS * _SAMPLES // len(store)), store.encoder.config.grid**2)

        def draw(photos: Tensor) -> Tensor:
            attention = store.attention(photos).cpu()
            drawn = (attention + 1 / attention.shape[1]).multinomial(each_photo, generator=generator)
            return store.patches(photos).take_along_dim(drawn[..., None].to(store.device), 1)

        few = every[:_TEXTURE_PHOTOS]
        patches, textures = in_batches(draw, every), in_batches(partial(_textures, store), few)
        mean = patches.mean((0, 1))
        model = cls(
            mean,
            _prototypes(F.normalize(patches - mean, dim=2), parts, generator),
            _prototypes(textures, parts[few], generator),
            mean.new_ones(2),
        )
        by_patch = in_batches(lambda some: model.patch_novelty(store.patches(some), parts[some]).amax(1), every)
        by_texture = in_batches(lambda some: model.texture_novelty(textures[some], parts[some]).amax(1), few)
        limits = -lowest_usual(-by_patch, false_alarms), -lowest_usual(-by_texture, 0.01) * _TEXTURE_ALLOWANCE
        return replace(model, limits=mean.new_tensor(limits).clamp_min(0.05))

    def patch_novelty(self, patches: Tensor, without: Tensor | None = None) -> Tensor:
        """Score each cell, (B, grid², C) → (B, cells), `without` the prototypes of one part for each photo."""
        distances = _nearest(F.normalize(patches - self.patch_mean, dim=2), self.patches, without)
        return cell_means(distances.square()[..., None])[..., 0] / self.limits[0]

    def texture_novelty(self, textures: Tensor, without: Tensor | None = None) -> Tensor:
        """Score each cell against the rest of its photo, so that noise or a tint all over does not count."""
        distances = _nearest(textures, self.textures, without)
        return (distances - distances.quantile(0.25, dim=1, keepdim=True)) / self.limits[1]


def in_batches(function: Callable[[Tensor], Tensor], photos: Tensor) -> Tensor:
    return torch.cat([function(some) for some in photos.split(_PHOTOS_AT_ONCE)])


def _textures(store: PhotoStore, photos: Tensor) -> Tensor:
    """A gallery stores no textures, since they are quickly computed from its display copies."""
    numbers, config = photos.tolist(), store.encoder.config
    pixels = square_crops(list(map(store.photo, numbers)), list(map(store.frame, numbers)), config.crop, sharp=True)
    return cell_textures(pixels.to(store.device), config.grid)


def _prototypes(vectors: Tensor, parts: Tensor, generator: torch.Generator) -> Tensor:
    """Summarise each part's (photos, samples, D) vectors. A part without photos borrows the first part's."""
    members = (parts == (part if (parts == part).any() else parts[0]) for part in range(PARTS))
    return torch.stack([_k_means(vectors[some].flatten(0, 1), generator) for some in members])


def _nearest(vectors: Tensor, prototypes: Tensor, without: Tensor | None) -> Tensor:
    by_part = torch.cdist(vectors.flatten(0, 1), prototypes.flatten(0, 1)).view(*vectors.shape[:2], PARTS, -1).amin(3)
    if without is not None:
        left_out = F.one_hot(without, PARTS).bool()[:, None].to(by_part.device)
        return by_part.masked_fill(left_out, torch.inf).amin(2)
    # This is the mean over leaving out each part in turn, so that a query is measured as the gallery's photos were.
    nearest, second = by_part.topk(2, largest=False).values.unbind(2)
    return nearest.lerp(second, 1 / PARTS)


def _k_means(vectors: Tensor, generator: torch.Generator) -> Tensor:
    """A few rounds of Lloyd's algorithm. scikit-learn's would differ from run to run, in how its threads add up."""
    vectors = vectors[torch.randint(len(vectors), [_SAMPLES], generator=generator)]
    centres = vectors[:_PROTOTYPES]
    for _ in range(_ROUNDS):
        members = F.one_hot(torch.cdist(vectors, centres).argmin(1), _PROTOTYPES).to(vectors)
        centres = (members.T @ vectors + centres) / (members.sum(0)[:, None] + 1)
    return centres
