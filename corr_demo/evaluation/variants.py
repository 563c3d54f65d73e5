"""Ways to classify a photo, and how a batch is put to many of them without doing anything twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from time import perf_counter

import torch
from torch import Tensor

from corr_demo.classify.scoring.scorer import partner_cells
from corr_demo.common.batching import batched
from corr_demo.common.digests import file_digest
from corr_demo.explainer import Explainer
from corr_demo.gallery.cache import FeatureCache
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.framing import Frame, Points
from corr_demo.images.photos import Photo
from corr_demo.models.matching.matchers import Matcher
from corr_demo.models.matching.weights import load_matcher
from corr_demo.models.runtime import photos_at_once
from corr_demo.queries import Batch
from corr_demo.recipes import Settings
from corr_demo.results import Explanation

_DESCRIPTIONS_KEPT = 6_000  # for each matcher: 0.7 GB, or 2.4 GB for a published one


class OtherMatcher:
    """One that the gallery was not built with. It describes display copies as they come up."""

    def __init__(self, path: Path, store: PhotoStore) -> None:
        self.matcher, self._sha256 = load_matcher(path, store.device), file_digest(path)
        self._cache = FeatureCache(partial(_describe, self.matcher, store), _DESCRIPTIONS_KEPT)

    def __repr__(self) -> str:
        return self._sha256

    def descriptions(self, photos: list[int]) -> Tensor:
        return torch.stack(self._cache.get("descriptions", photos))


def _describe(matcher: Matcher, store: PhotoStore, key: str, photos: list[int]) -> Iterator[dict[str, Tensor]]:
    for some in batched(photos, photos_at_once(store.device)):
        described = matcher.describe([store.photo(each) for each in some], list(map(store.frame, some)), "target")
        yield from ({key: each.half()} for each in described)


@dataclass(frozen=True)
class Variant:
    """Its repr has all that decides an answer."""

    name: str = field(repr=False)
    method: str
    settings: Settings
    matcher: OtherMatcher | None = None
    on_keypoints: bool = False  # CHM-Corr+

    @property
    def matching(self) -> "Variant":
        """What the variants that can share one ranking have in common."""
        return replace(self, name="", settings=self.settings.replace(n=1, k=1, ties="rank", whole_photo=0))


@dataclass(frozen=True)
class Ruling:
    result: Explanation
    by_boxes: Explanation  # with `whole_photo` at 0
    seconds: float  # its share of the ranking


@torch.inference_mode()
def rule_on(
    explainer: Explainer, batch: Batch, photos: Sequence[Photo], variants: Sequence[Variant], points: Sequence[Points]
) -> dict[Variant, list[Ruling]]:
    """Variants that differ only in their vote share a ranking, and all those of one matcher share its matches."""
    groups: dict[Variant, list[Variant]] = defaultdict(list)
    for variant in variants:
        groups[variant.matching].append(variant)
    matchers = [group.matcher for group in groups if group.method == "chm"]
    deepest = max((each.settings.n for each in variants if each.method == "chm"), default=0)
    shared = {each for each in matchers if each or matchers.count(each) > 1}
    partners = {each: _partners(explainer, batch, photos, each, deepest) for each in shared}

    rulings = {}
    for group, members in groups.items():
        asked = replace(batch, partners=partners.get(group.matcher) if group.method == "chm" else None)
        unboxed = 0 if group.method in ("emd", "chm") else None
        wanted = {each: (each.settings, each.settings.replace(whole_photo=unboxed)) for each in members}
        # The very search that the partners are for: a compressed index may find other photos at another depth.
        depth = max(each.settings.n for each in members) if asked.partners is None else deepest
        first, *others = dict.fromkeys([members[0].settings.replace(n=depth), *chain(*wanted.values())])
        start = perf_counter()
        results = dict(zip([first, *others], _explain(explainer, asked, group, first, others, points), strict=True))
        seconds = (perf_counter() - start) / len(photos)
        for variant, (own, by_boxes) in wanted.items():
            rulings[variant] = [Ruling(*pair, seconds) for pair in zip(results[own], results[by_boxes], strict=True)]
    return rulings


def _explain(
    explainer: Explainer,
    batch: Batch,
    group: Variant,
    first: Settings,
    others: list[Settings],
    points: Sequence[Points],
) -> list[list[Explanation]]:
    if not group.on_keypoints:
        return explainer.explain_batch(batch, group.method, first, others)
    singly = (
        explainer.explain_batch(batch.only(row), group.method, first, others, _in_view(explainer, frame, some))
        for row, (frame, some) in enumerate(zip(batch.frames, points, strict=True))
    )
    return [[result for [result] in by_photo] for by_photo in zip(*singly, strict=True)]


def _in_view(explainer: Explainer, frame: Frame, points: Points) -> Points:
    """A `dino` recipe turns to the points, and the paper's crop does not."""
    return points[(Frame.whole(frame.size) if explainer.encoder.recipe.fitted else frame).holds(points)]


def _partners(
    explainer: Explainer, batch: Batch, photos: Sequence[Photo], other: OtherMatcher | None, count: int
) -> Tensor:
    """Where a matcher moves every cell of each photo, in each of its `count` candidates."""
    recipe, source = explainer.encoder.recipe, other or explainer.gallery.photos
    matcher = (other or explainer.encoder).matcher
    queries = matcher.describe(photos, batch.frames, "source") if other else batch.features.descriptions
    assert queries is not None
    cells = torch.arange((recipe.grid - recipe.span + 1) ** 2, device=queries.device)
    return torch.stack(
        [
            partner_cells(matcher, recipe, query[None], source.descriptions(ranking.candidates), cells)
            for query, ranking in zip(queries, explainer.candidates(batch, count), strict=True)
        ]
    )
