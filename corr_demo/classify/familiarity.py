"""How far a photo may be from the whole gallery before it counts as unfamiliar."""

import math

import torch
from scipy.special import stdtrit

from corr_demo.classify.groups import HELD_OUT_PHOTOS, Kinship, one_of_each
from corr_demo.gallery.vectors import Vectors

_FALSE_ALARMS = 0.01
_UNRELATED = 0.25  # DINOv2 seldom gives photos of unrelated things a higher cosine


def least_familiar_cosine(embeddings: Vectors, kinship: Kinship) -> float:
    """The cosine with its nearest gallery photo that all but 1% of new photos of the gallery's kinds should reach."""
    leaders = one_of_each(kinship.copies)
    has_kin = kinship.classes[leaders].bincount()[kinship.classes[leaders]] > 1
    leaders = leaders[has_kin] if has_kin.any() else leaders  # a class's only photo is near nothing, yet familiar
    sample = leaders[torch.randperm(len(leaders), generator=torch.Generator().manual_seed(0))[:HELD_OUT_PHOTOS]]
    # Where a group is all that a class has, its photos have to vouch for each other.
    groups, ours = kinship.groups.where(kinship.can_be_held_out(), -1 - kinship.copies), embeddings[sample]
    nearest = ours.new_full([len(sample)], -1)
    for photos, theirs in embeddings.blocks():
        akin = (groups[sample, None] == groups[photos]).to(ours.device)
        nearest = nearest.maximum((ours @ theirs.T).masked_fill(akin, -1).amax(1))
    # The lowest of a few photos says little about the lowest 1%, so Student's prediction bound backs it up.
    count = len(nearest)
    bound = nearest.mean() + float(stdtrit(count - 1, _FALSE_ALARMS)) * nearest.std() * math.sqrt(1 + 1 / count)
    return float(min(bound.clamp_min(_UNRELATED), nearest.quantile(_FALSE_ALARMS)))
