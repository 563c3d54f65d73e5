"""Ranking held-out photos, each by a ranker that has never seen it."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from corr_demo.classify.groups import Kinship, folds, one_of_each
from corr_demo.classify.scoring.metric_learning import fit_metric
from corr_demo.classify.scoring.metric_scorer import FittedRanker
from corr_demo.classify.scoring.scorer import PaperRanker, Ranker, Search
from corr_demo.classify.voting.aggregator import VOTE_SHARES, Ballot, Vote
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.encoders import Encoder
from corr_demo.recipes import Settings

_PHOTOS_AT_ONCE = 64  # a gallery that is not held in memory is read once for them all


@dataclass(frozen=True)
class Trial:
    """Only the scores are kept: the flows take 0.8 MB a photo."""

    photo: int
    candidates: Tensor  # (N,), numbered as in the whole gallery
    scores: dict[float, Tensor]  # (N,) for each of VOTE_SHARES

    def best_first(self, whole_photo: float) -> tuple[Tensor, Tensor]:
        """The scores, and their candidates."""
        scores, order = self.scores[whole_photo].sort(descending=True, stable=True)
        return scores, self.candidates[order]

    def voters(self, settings: Settings) -> tuple[Tensor, list[int]]:
        scores, photos = self.best_first(settings.whole_photo)
        return scores[: settings.k], photos[: settings.k].tolist()

    def votes(self, ballot: Ballot, settings: Settings) -> list[Vote]:
        scores, photos = self.voters(settings)
        return ballot.count(photos, scores, settings.whole_photo, settings.ties)


class Examiner:
    """Seeded, so that the same photos and labels give the same results.

    Inside it, photos are numbered in the `order` of their content, so that their names have no say either.
    """

    def __init__(self, store: PhotoStore, kinship: Kinship, encoder: Encoder) -> None:
        self.order = torch.tensor(sorted(range(len(store)), key=store.sha256))
        self._store, self._kinship = store.subset(self.order).for_fitting(), kinship.reordered(self.order)
        self._encoder, self._generator = encoder, torch.Generator().manual_seed(0)

    @torch.inference_mode(False)  # in case the caller is in it, since training needs gradients
    @torch.no_grad()
    def ranker_for(self, photos: Tensor, store: PhotoStore) -> Ranker:
        """It learns from these `photos`, and ranks those of the `store`."""
        if not store.recipe.fitted:
            return PaperRanker(store, Vectors(store.embeddings, len(store)))
        distinct = photos[one_of_each(self._kinship.copies[photos])]
        metric = fit_metric(self._store.subset(distinct), self._kinship.classes[distinct], self._generator)
        return FittedRanker.apply(metric, store)

    def trials(self, settings: Settings, *, every_photo: bool = False) -> Iterator[Trial]:
        splits = list(folds(self._kinship, self._generator, every_photo=every_photo))
        probe = settings.replace(n=min([settings.n, *(len(kept) for kept, _ in splits)]), k=1)
        with tqdm(desc="Cross-validating", total=sum(len(held) for _, held in splits), unit="photo") as progress:
            for kept, held in splits:
                ranker = self.ranker_for(kept, self._store.subset(kept))
                for photos in held.split(_PHOTOS_AT_ONCE):
                    # CHM pairs the same boxes nearly as EMD does, at many times the cost, so EMD stands for both.
                    rankings = ranker.rank(Search(self._store.as_queries(photos), "emd", probe, self._encoder))
                    for photo, ranking in zip(self.order[photos].tolist(), rankings, strict=True):
                        yield Trial(
                            photo,
                            self.order[kept[ranking.candidates]],
                            {each: ranking.scores(each) for each in VOTE_SHARES},
                        )
                    progress.update(len(photos))
