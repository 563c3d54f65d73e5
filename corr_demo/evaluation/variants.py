"""Classifies a batch of photos with several methods and settings, sharing rankings between them where possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple

import torch

from corr_demo.assembly import explanations
from corr_demo.classify.ranking import Ranking, Request
from corr_demo.classify.settings import Settings
from corr_demo.common.numbering import grouped
from corr_demo.explainer import Explainer
from corr_demo.images.photos import Photo
from corr_demo.queries import Batch
from corr_demo.results import Explanation

Ranked = tuple[Batch, Request, list[Ranking]]


class SeenBatch(NamedTuple):
    """A batch of test photos, with their features and names."""

    encoded: Batch
    photos: Sequence[Photo]
    sources: Sequence[str]


class Outcome(NamedTuple):
    result: Explanation
    label_by_boxes: str  # the label that wins when `whole_photo` is 0
    seconds: float  # this photo's share of the time spent on ranking and voting


@dataclass(frozen=True)
class Variant:
    """A method with its settings. Its repr is a key in the journal, so it must show all that affects an answer."""

    name: str = field(repr=False)
    method: str
    settings: Settings

    def rank(self, explainer: Explainer, tested: SeenBatch) -> Iterator[Ranked]:
        """Rank the photos in order, all at once or in parts."""
        request = explainer.request(tested.encoded, self.method, self.settings)
        yield tested.encoded, request, explainer.classifier.scorer.rank(request)


@torch.inference_mode()
def outcomes(explainer: Explainer, tested: SeenBatch, variants: Sequence[Variant]) -> dict[Variant, list[Outcome]]:
    """Classify a batch by each variant. Those that differ only in their vote or number of candidates rank it once."""

    def ranked_alike(variant: Variant) -> tuple[Variant, int]:
        # Reserved places are the last, so a shorter list would lose them.
        has_reserved = variant.method != "knn" and explainer.classifier.scorer.reserved_places(variant.settings.n)
        settings = variant.settings.replace(n=1, k=1, ties="rank", whole_photo=0)
        return replace(variant, name="", settings=settings), variant.settings.n if has_reserved else 0

    groups = grouped(variants, ranked_alike)
    found: dict[Variant, list[Outcome]] = {}
    for members in groups.values():
        start = perf_counter()
        ranked = list(max(members, key=lambda each: each.settings.n).rank(explainer, tested))
        votes = {each: [pair for part in ranked for pair in _vote(explainer, part, each.settings)] for each in members}
        seconds = (perf_counter() - start) / len(tested.photos)
        found |= {variant: [Outcome(*pair, seconds) for pair in pairs] for variant, pairs in votes.items()}
    return found


def _vote(explainer: Explainer, ranked: Ranked, settings: Settings) -> Iterator[tuple[Explanation, str]]:
    (batch, request, longest), classifier, n = ranked, explainer.classifier, settings.n
    rankings = [
        replace(
            each,
            candidates=each.candidates[:n],
            cosines=each.cosines[:n],
            patch_scores=None if each.patch_scores is None else each.patch_scores[:n],
        )
        for each in longest
    ]
    results = explanations(classifier, batch, replace(request, settings=settings), rankings)
    by_boxes = classifier.predict(replace(request, settings=settings.replace(whole_photo=0)), rankings)
    return zip(results, (each.votes[0].label for each in by_boxes), strict=True)
