"""The check that every gallery has: whether any of its photos is close to the query."""

import torch
from torch import Tensor

from corr_demo.classify.familiarity.limits import student_bound
from corr_demo.classify.groups import HELD_OUT_PHOTOS, DuplicateGroups, one_of_each
from corr_demo.gallery.vectors import Vectors

_FALSE_ALARMS = 0.01
_UNRELATED = 0.25  # DINOv2 seldom gives photos of unrelated things a higher cosine


def least_familiar_cosine(embeddings: Vectors, duplicates: DuplicateGroups) -> float:
    """Estimate the cosine with their nearest gallery photo that 99% of new photos of these classes would reach."""
    leaders = one_of_each(duplicates.copies)
    has_company = duplicates.classes[leaders].bincount()[duplicates.classes[leaders]] > 1
    leaders = (
        leaders[has_company] if has_company.any() else leaders
    )  # a class's only photo is near nothing, yet familiar
    sample = leaders[torch.randperm(len(leaders), generator=torch.Generator().manual_seed(0))[:HELD_OUT_PHOTOS]]
    # Where a group is all that a class has, its photos have to vouch for each other.
    groups, ours = duplicates.groups.where(duplicates.can_be_held_out(), -1 - duplicates.copies), embeddings[sample]
    nearest = ours.new_full([len(sample)], -1)
    for photos, theirs in embeddings.blocks():
        same_group = (groups[sample, None] == groups[photos]).to(ours.device)
        nearest = nearest.maximum((ours @ theirs.T).masked_fill(same_group, -1).amax(1))
    return float(min(student_bound(nearest, _FALSE_ALARMS).clamp_min(_UNRELATED), nearest.quantile(_FALSE_ALARMS)))


def best_cosines(
    gallery: Vectors, embeddings: Tensor, likely: list[list[int]], exact_under: float, among: Tensor | None
) -> Tensor:
    """Return each query's highest cosine with a gallery photo, on the CPU. A high one may be a little too low.

    It uses the encoder's own embeddings, since a scorer learns to overlook whatever does not tell classes apart.
    """
    # One of the `likely` photos is nearly always close, which saves a second search.
    cosines = (gallery[torch.tensor(likely)] @ embeddings[..., None]).amax((1, 2)).cpu()
    if len(doubtful := (cosines < exact_under).nonzero()[:, 0]):
        cosines[doubtful] = gallery.nearest(embeddings[doubtful], 1, among)[0][:, 0]
    return cosines
