"""Fitting the checks of familiarity, and finding their limits on held-out photos."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from corr_demo.classify.familiarity.background import fit_kinds, kind_scores
from corr_demo.classify.familiarity.judge import Checks, Judgement, attended, judged, signs
from corr_demo.classify.familiarity.likeness import least_familiar_cosine
from corr_demo.classify.familiarity.limits import lowest_usual
from corr_demo.classify.familiarity.membership import ClassModel
from corr_demo.classify.familiarity.regions import PARTS, RegionModel, in_batches
from corr_demo.classify.groups import DuplicateGroups, folds, one_of_each
from corr_demo.classify.scoring.metric import affine, cell_attention
from corr_demo.classify.scoring.scorer import Parameters
from corr_demo.common.numbering import even_sample, number_by_appearance
from corr_demo.gallery.gallery import Gallery

_FEWEST_GROUPS = 10
_MOST_PHOTOS, _REGION_PHOTOS = 10_000, 800
_FALSE_ALARMS, _PHOTOS_FOR_THEM = 0.05, 400  # a smaller gallery shows less of its classes' variety, so it flags less
_LEAST_OF_A_KIND, _KIND_FALSE_ALARMS = 0.26, 0.03
_EVEN_CLASSES = 7  # with fewer, a new class shows more in new parts; with more, in fitting none of them
_NEAREST_WEIGHT = 0.4


class FittedFamiliarity(NamedTuple):
    limits: dict[str, float]
    parameters: Parameters
    judgements: Sequence[Judgement] = ()  # of the held-out photos


def fit_familiarity(
    gallery: Gallery, duplicates: DuplicateGroups, held_out: Tensor, nearest: Tensor
) -> FittedFamiliarity:
    """Fit the checks to photos in random order. Too few, or an encoder without attention, get only the cosine's.

    `nearest` has the best score by kNN of each photo that was `held_out`.
    """
    limits = {"cosine": least_familiar_cosine(gallery.embeddings, duplicates)}
    if not gallery.encoder.has_attention or len(duplicates.groups[held_out].unique()) < _FEWEST_GROUPS:
        return FittedFamiliarity(limits, {})
    false_alarms = _FALSE_ALARMS * min(len(held_out) / _PHOTOS_FOR_THEM, 1) ** 2
    distinct = one_of_each(duplicates.copies)
    regions, novelty = _fit_regions(gallery, duplicates, distinct, held_out, false_alarms)
    sample = distinct[even_sample(duplicates.classes[distinct], _MOST_PHOTOS)]

    held_out_embeddings = gallery.embeddings[held_out]
    memberships, kinds = torch.zeros(2, len(held_out), device=gallery.device)
    for kept, held in folds(duplicates, torch.Generator().manual_seed(0), every_photo=True):
        classes, kinds_map = _fit_classes(gallery, duplicates, sample[torch.isin(sample, kept)])
        places = torch.isin(held_out, held)
        embeddings = held_out_embeddings[places]
        memberships[places] = classes.membership(embeddings)
        if kinds_map is not None:
            kinds[places] = kind_scores(embeddings, kinds_map)

    classes, kinds_map = _fit_classes(gallery, duplicates, sample)
    found = signs(memberships, nearest, novelty)
    blend = _blend(found, len(classes.means))
    measures = {"class": affine(found, blend).cpu()}
    limits |= {"class": lowest_usual(measures["class"], false_alarms), "region": -1.0}
    if kinds_map is not None:
        measures["kind"] = kinds.cpu()
        limits["kind"] = min(_LEAST_OF_A_KIND, lowest_usual(measures["kind"], _KIND_FALSE_ALARMS))
    return FittedFamiliarity(limits, Checks(classes, regions, blend, kinds_map).stored(), judged(measures, limits))


def _fit_classes(gallery: Gallery, duplicates: DuplicateGroups, photos: Tensor) -> tuple[ClassModel, Tensor | None]:
    embeddings, classes = gallery.embeddings[photos], duplicates.classes[photos].to(gallery.device)
    background = gallery.encoder.background
    kinds = None if background is None else fit_kinds(embeddings, classes, background)
    return ClassModel.fit(embeddings, classes), kinds


def _fit_regions(
    gallery: Gallery, duplicates: DuplicateGroups, distinct: Tensor, held_out: Tensor, false_alarms: float
) -> tuple[RegionModel, Tensor]:
    """Return the model, and the attended novelty of each held-out photo without its own part of the gallery."""
    sample = distinct[even_sample(duplicates.classes[distinct], _REGION_PHOTOS)].sort().values[:_REGION_PHOTOS]
    parts = number_by_appearance(torch.cat([duplicates.groups[sample], duplicates.groups]).tolist())[len(sample) :]
    store, parts = gallery.photos, parts % PARTS
    regions = RegionModel.fit(store.subset(sample), parts[sample], false_alarms)

    def novelty(photos: Tensor) -> Tensor:
        cells = regions.patch_novelty(store.patches(photos), parts[photos])
        return attended(cells, cell_attention(store.attention(photos)))

    return regions, in_batches(novelty, held_out)


def _blend(found: Tensor, classes: int) -> Tensor:
    """Weigh the signs, so that held-out photos get a mean of 0 and a deviation of 1."""
    weights = found.new_tensor([(classes / _EVEN_CLASSES) ** 2, _NEAREST_WEIGHT, 1]) / found.std(0).clamp_min(1e-4)
    blended = found @ weights
    return torch.cat([weights, -blended.mean()[None]]) / blended.std().clamp_min(0.1)
