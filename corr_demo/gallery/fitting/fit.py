"""The whole of fitting, for either kind of recipe."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor
from tqdm import tqdm

from corr_demo.encoder import Encoder
from corr_demo.gallery.fitted_ranker import FittedRanker
from corr_demo.gallery.fitting.calibration import Trials, fit_vote
from corr_demo.gallery.fitting.familiarity import least_familiar_cosine
from corr_demo.gallery.fitting.folds import duplicate_groups, folds, one_of_each
from corr_demo.gallery.fitting.learning import fit_metric
from corr_demo.gallery.format import Fitted
from corr_demo.gallery.rankers import Search
from corr_demo.gallery.store import PhotoStore
from corr_demo.recipes import Settings
from corr_demo.vote import VOTE_SHARES, class_numbers

Option = TypeVar("Option")
HeldOut = tuple[dict[float, Tensor], Tensor, Tensor]
"""The candidates' scores at each of VOTE_SHARES, their classes, and the photo's own class."""

_KS = (5, 10, 20)
_WHOLE_PHOTO_SHARES = (0.5, 0.75)  # with few photos a class, the boxes are the weaker evidence
_TOLERANCE = 0.01  # of log loss


def fit_paper(embeddings: Tensor, labels: Sequence[str], settings: Settings) -> Fitted:
    groups = duplicate_groups(embeddings, class_numbers(labels))
    return Fitted(settings, least_familiar_cosine(embeddings, groups), votes=())


@torch.inference_mode(False)  # in case the caller is in it, since training needs gradients
@torch.no_grad()
def fit_recipe(
    store: PhotoStore, labels: Sequence[str], settings: Settings, k: int | None, encoder: Encoder
) -> tuple[Fitted, FittedRanker]:
    """The metric on all the photos, and the vote on photos that were held out of a metric of their own."""
    generator = torch.Generator().manual_seed(0)
    embeddings, classes = store.embeddings(), class_numbers(labels)
    groups, sizes = duplicate_groups(embeddings, classes), classes.bincount()

    def fitted_to(photos: Tensor) -> FittedRanker:
        distinct = photos[one_of_each(groups[photos])]
        metric = fit_metric(store.subset(distinct.tolist()), classes[distinct], generator)
        return FittedRanker.apply(metric, store.subset(photos.tolist()))

    splits = list(folds(classes, groups, generator))
    probe = settings.replace(n=min([settings.n, *(len(kept) for kept, _ in splits)]), k=1)
    held_out: list[HeldOut] = []
    with tqdm(desc="Fitting", total=len(splits) + 1, unit="fit") as progress:
        for kept, held in splits:
            ranker = fitted_to(kept)
            for photo in held.tolist():
                # CHM pairs the same boxes nearly as EMD does, at many times the cost, so EMD stands for both.
                ranking = ranker.rank(Search(store.as_query(photo), "emd", probe, encoder))
                # Only the scores are kept: the flows take 0.8 MB a photo.
                scores = {share: ranking.scores(share) for share in VOTE_SHARES}
                held_out.append((scores, classes[kept[ranking.candidates]], classes[photo]))
            progress.update()
        ranker = fitted_to(torch.arange(len(store)))
        progress.update()

    def loss(voters: int, share: float) -> float:
        return fit_vote(_trials(held_out, share), voters, sizes)[1]

    k = k or _first_good_enough([min(each, probe.n) for each in _KS], lambda each: loss(each, settings.whole_photo))
    share = _first_good_enough(_WHOLE_PHOTO_SHARES, partial(loss, k)) if held_out else _WHOLE_PHOTO_SHARES[-1]
    votes = tuple(fit_vote(_trials(held_out, each), k, sizes)[0] for each in VOTE_SHARES)
    return Fitted(settings.replace(k=k, whole_photo=share), least_familiar_cosine(embeddings, groups), votes), ranker


def _first_good_enough(options: Sequence[Option], loss: Callable[[Option], float]) -> Option:
    """Earlier options are easier to explain, so a later one has to be clearly better."""
    losses = {option: loss(option) for option in options}
    return next(option for option in options if losses[option] <= min(losses.values()) + _TOLERANCE)


def _trials(held_out: Sequence[HeldOut], whole_photo: float) -> Trials | None:
    if not held_out:
        return None
    by_share, labels, truth = zip(*held_out, strict=True)
    scores, order = torch.stack([each[whole_photo] for each in by_share]).cpu().sort(descending=True)
    return Trials(scores, torch.stack(labels).gather(1, order), torch.stack(truth))
