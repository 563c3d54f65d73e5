"""Ranking held-out photos, each by a scorer that has never seen it."""

from collections.abc import Iterator

import torch
from torch import Tensor
from tqdm import tqdm

from corr_demo.classify.groups import FEWEST_FOLDS, DuplicateGroups, content_order, folds, one_of_each
from corr_demo.classify.ranking import OutOfFold, Ranking, Request
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.scorer import Parameters
from corr_demo.classify.settings import Settings
from corr_demo.gallery.gallery import Gallery

_PHOTOS_AT_ONCE = 64  # a gallery that is not held in memory is read once for them all


class CrossValidator:
    """Ranks held-out photos. It is seeded and takes them in the `order` of their content, so its results repeat."""

    def __init__(self, recipe: Recipe, gallery: Gallery, duplicates: DuplicateGroups) -> None:
        self.order = content_order(gallery.photos)
        self.duplicates = duplicates.reordered(self.order)
        self.gallery = Gallery(gallery.index, gallery.photos.for_fitting()).subset(self.order)
        self._recipe, self._generator = recipe, torch.Generator().manual_seed(0)

    @torch.inference_mode(False)  # in case the caller is in it, since training needs gradients
    @torch.no_grad()
    def fit_scorer(self, photos: Tensor) -> Parameters:
        """Learn from these `photos`, with copies counted once, and prepare to rank them in the order given."""
        in_order, scorer, classes = photos.sort().values, self._recipe.scorer, self.duplicates.classes
        distinct = in_order[one_of_each(self.duplicates.copies[in_order])]
        learnt = scorer.fit(self.gallery.photos.subset(distinct), classes[distinct], self._generator)
        return scorer.prepare(learnt, self.gallery.photos.subset(photos), classes[photos])

    def rankings(
        self, settings: Settings, *, every_photo: bool = False, fewest_folds: int = FEWEST_FOLDS, quiet: bool = False
    ) -> Iterator[OutOfFold]:
        """Rank each fold by EMD. That stands for CHM too, which gives nearly the same pairs far more slowly."""
        splits = list(folds(self.duplicates, self._generator, every_photo=every_photo, fewest=fewest_folds))
        settings = settings.replace(n=min([settings.n, *(len(kept) for kept, _ in splits)]), k=1)
        total, describe = sum(len(held) for _, held in splits), self._recipe.needs_matcher(["emd"])
        with tqdm(desc="Cross-validating", total=total, unit="photo", disable=quiet) as progress:
            for kept, held in splits:
                fold = self.gallery.subset(kept)
                scorer = self._recipe.scorer(fold, self.fit_scorer(kept))
                for photos in held.split(_PHOTOS_AT_ONCE):
                    request = Request(self.gallery.photos.as_queries(photos, describe=describe), "emd", settings)
                    for photo, found in zip(self.order[photos].tolist(), scorer.rank(request), strict=True):
                        candidates = self.order[kept[found.candidates]].tolist()
                        # The pairs are dropped, since their flows take 0.8 MB a photo.
                        shortfalls = found.matches.shortfalls if found.matches else None
                        yield OutOfFold(photo, Ranking(candidates, found.cosines, found.patch_scores), shortfalls)
                    progress.update(len(photos))
