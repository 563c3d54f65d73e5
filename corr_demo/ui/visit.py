"""The work already done on a visitor's photos. It is only a cache, since the browser can send them again."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

from corr_demo.classify.settings import Settings
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Point
from corr_demo.images.photos import Photo
from corr_demo.models.matching.matchers import Transfer
from corr_demo.queries import Query
from corr_demo.render.layout import Landing, Layout, PairLayout, lay_out, lay_out_pair
from corr_demo.render.views import View
from corr_demo.results import Explanation
from corr_demo.ui.workers import NETWORKS, worker_for

_MOST_LANDINGS = 26  # one for each letter
_ANSWERS_KEPT = 7  # enough for each method with and without a focus


class Visit:
    """One embedded photo. Recent answers about it are cached."""

    def __init__(self, explainer: Explainer, query: Query) -> None:
        self.query, self._recipe = query, explainer.recipe
        self.photos, self.classes = explainer.photos, explainer.classes  # that it is compared with
        self._explain = lru_cache(_ANSWERS_KEPT)(partial(_explain, explainer, self.query))
        self._why_not = lru_cache(2)(partial(_why_not, explainer, self.query))

    def result(self, method: str, focus: tuple[Point, ...], settings: Settings) -> Explanation:
        if self.photos:  # an example has fewer photos than the gallery to compare with
            settings = settings.within(self.photos)
        return self._explain(method, focus if self._recipe.can_focus(method) else (), settings)

    def layout(self, view: View, focus: tuple[Point, ...], settings: Settings, rival: str, heat: bool) -> Layout:
        result = self.result(view.method, focus, settings)
        automatic = self.result(view.method, (), settings) if result.focus else None
        if rival:
            result = self._why_not(result, rival)
        return lay_out(result, view, heat=heat, automatic=automatic)


def _explain(
    explainer: Explainer, query: Query, method: str, focus: tuple[Point, ...], settings: Settings
) -> Explanation:
    return worker_for(method)(explainer.explain, query, method, focus=focus, settings=settings)


def _why_not(explainer: Explainer, query: Query, result: Explanation, label: str) -> Explanation:
    return worker_for(result.method)(explainer.why_not, query, result, label)


class Pairing:
    """Two photos. Both methods compare them right away, so that only their small copies need to be kept."""

    def __init__(self, explainer: Explainer, first: Photo, second: Photo) -> None:
        query = NETWORKS(explainer.embed, first)
        self._results = {method: NETWORKS(explainer.compare, query, second, method) for method in ("emd", "chm")}
        copies = [(each.jpeg, each.size) for each in (self._results["emd"], self._results["emd"].match)]
        transfer_from = cache(partial(_transfer, explainer, copies))
        self._landing = lru_cache(_MOST_LANDINGS)(partial(_landing, transfer_from))

    def layout(self, method: str, points: Sequence[tuple[float, float, int]], heat: bool) -> PairLayout:
        """Lay out the comparison. Each point is (x, y, side), where side is 0 or 1 for the photo that it is in."""
        landings = [self._landing(*point) for point in points[-_MOST_LANDINGS:]]
        return lay_out_pair(self._results[method], landings, heat=heat)


def _landing(transfer_from: Callable[[int], Transfer], x: float, y: float, side: int) -> Landing:
    [(to_x, to_y)] = NETWORKS(lambda: transfer_from(side)([(x, y)])).tolist()
    return ((to_x, to_y), (x, y)) if side else ((x, y), (to_x, to_y))


def _transfer(explainer: Explainer, copies: list[tuple[bytes, tuple[int, int]]], side: int) -> Transfer:
    return explainer.transfer_between(*(Photo.from_copy(*copies[each]) for each in (side, 1 - side)))
