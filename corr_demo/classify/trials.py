"""Choose how to encode a gallery's photos, by trying each way on a sample of them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from corr_demo.classify.cross_validation import CrossValidator
from corr_demo.classify.fit import calibrate
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.recipe import Recipe
from corr_demo.common.numbering import in_turn
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Index
from corr_demo.gallery.shards import Shard, encode_shards, hashes_in
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.photos import Photo, photo_or_problem
from corr_demo.models.encoders import Encoder
from corr_demo.models.encoding import Encoding

FEWEST_PHOTOS, _MOST_PHOTOS = 150, 640
_PHOTOS_A_CLASS = 20  # a sample takes this many from each class before it takes another class
_FOLDS, _CANDIDATES, _VOTERS = 3, 25, 10
_FEWEST_GROUPS = 20
_ALTERNATIVES: dict[str, Any] = {"frame": "whole", "layers": "mixed", "resolution": 336}  # tried in this order
_STANDARD_ERRORS, _LEAST_GAIN = 1.5, 0.01  # by which an alternative has to lower the log loss
_NEGLIGIBLE_LOSS = 0.05


class Trial(NamedTuple):
    """A sample of photos in one encoding, and how well they were classified when held out."""

    encoding: Encoding
    shards: list[Shard]
    losses: Tensor  # the mean log loss of each group of photos
    frame_side: float  # the median of the frames' longer sides, in pixels


def choose_encoding(
    recipe: Recipe, encoder: Encoder, hashes: Mapping[LabelledPhoto, str], fixed: Mapping[str, Any], *, quiet: bool
) -> Trial | None:
    """Start from the usual encoding, and take each alternative that is clearly better on held-out photos.

    Args:
        recipe: The recipe.
        encoder: An encoder of that recipe, which lends its networks.
        hashes: The photos, each with the hash of its content.
        fixed: The fields of the encoding that are not to be chosen.
        quiet: Whether to hide the progress.

    Returns:
        The best trial, or None if there is nothing to choose or there are too few photos to tell.
    """
    if recipe.encoder.encoding is None or len(set(hashes.values())) < FEWEST_PHOTOS:
        return None
    possible = list(_ALTERNATIVES) if encoder.has_vit_backbone else ["frame"]
    if not (names := [name for name in possible if name not in fixed]):
        return None
    trials = _Trials(recipe, encoder, _sample(hashes), quiet)
    # The first trial finds the repeated shots. Crops of one scene differ, so whole photos show them best.
    whole = trials.run(Encoding(frame="whole", **fixed)) if "frame" in names else None
    best = trials.run(Encoding(**fixed))
    for name in names:
        if best is None or len(best.losses) < _FEWEST_GROUPS or best.losses.mean() < _NEGLIGIBLE_LOSS:
            break
        if name == "resolution" and best.frame_side <= best.encoding.resolution:
            continue
        other = whole if name == "frame" else trials.run(replace(best.encoding, **{name: _ALTERNATIVES[name]}))
        # The whole photo spares the glance, so it only has to be better. The others cost something.
        if other is not None and is_clear_gain(best.losses - other.losses, 0 if name == "frame" else _STANDARD_ERRORS):
            best = other
    return best


def is_clear_gain(gains: Tensor, standard_errors: float = _STANDARD_ERRORS) -> bool:
    """Tell whether the mean of these independent gains is too large to put down to chance or to ignore."""
    return float(gains.mean()) > max(standard_errors * float(gains.std()) / math.sqrt(len(gains)), _LEAST_GAIN)


class _Trials:
    """Cross-validates one sample in any encoding, always with the same folds."""

    def __init__(self, recipe: Recipe, encoder: Encoder, sample: dict[str, LabelledPhoto], quiet: bool) -> None:
        self._recipe, self._encoder, self._sample, self._quiet = recipe, encoder, sample, quiet
        self._duplicates: DuplicateGroups | None = None

    def run(self, encoding: Encoding) -> Trial | None:
        """Return None if no photo can be read, or if one that an earlier trial had can no longer be."""
        recipe = self._recipe.with_encoding(encoding)
        encoder = self._encoder.configured(recipe.encoder)
        # Unreadable photos are passed over in silence, since the build goes on to name them.
        listed = tqdm(self._sample.items(), f"Trying {encoding}", unit="photo", disable=self._quiet)
        opened = ((content, photo_or_problem(each.path)) for content, each in listed)
        shards = list(encode_shards(encoder, ((each, photo) for each, photo in opened if isinstance(photo, Photo))))
        read = {content: self._sample[content] for shard in shards for content in hashes_in(shard)}
        if not read or (self._duplicates and len(read) < len(self._sample)):
            return None
        self._sample = read
        index = Index.of((photo.source, photo.label, photo.group, row) for row, photo in enumerate(read.values()))
        gallery = Gallery(index, PhotoStore(shards, index.rows, encoder))
        sides = [max(end - start) for start, end in (gallery.photos.frame(row).corners for row in index.rows)]
        return Trial(encoding, shards, self._losses(recipe, gallery), statistics.median(sides))

    def _losses(self, recipe: Recipe, gallery: Gallery) -> Tensor:
        self._duplicates = self._duplicates or DuplicateGroups.find(gallery)
        settings = recipe.settings.replace(n=_CANDIDATES, k=_VOTERS, evidence=0)
        validator = CrossValidator(recipe, gallery, self._duplicates)
        held_out = list(validator.rankings(settings, fewest_folds=_FOLDS, quiet=True))
        *_, predictions = calibrate(recipe, gallery, held_out, settings, {"k"})
        photos, labels = [each.photo for each in held_out], gallery.index.labels
        right = [each.probabilities[labels[photo]] for photo, each in zip(photos, predictions, strict=True)]
        groups = self._duplicates.groups[photos].unique(return_inverse=True)[1]
        return groups.bincount(-torch.tensor(right).log()) / groups.bincount()


def _sample(hashes: Mapping[LabelledPhoto, str]) -> dict[str, LabelledPhoto]:
    """Take photos from the largest classes in turn. They go by their hashes, so their names make no difference."""
    classes = defaultdict(list)
    for content, photo in sorted({content: photo for photo, content in hashes.items()}.items()):
        classes[photo.label].append((content, photo))
    largest = sorted(classes.values(), key=len, reverse=True)
    totals = accumulate(min(len(each), _PHOTOS_A_CLASS) for each in largest)
    largest = largest[: 1 + sum(total < _MOST_PHOTOS for total in totals)]
    return dict(list(in_turn(largest))[:_MOST_PHOTOS])
