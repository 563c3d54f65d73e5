"""Photo → candidates → ranking → vote → explanation."""

import os
from collections.abc import Sequence
from dataclasses import replace

import torch
from numpy.typing import ArrayLike

from corr_demo.encoder import make_encoder
from corr_demo.errors import CorrDemoError
from corr_demo.explanation import Candidate, Comparison, Explanation, Neighbor, Rival
from corr_demo.framing import Points
from corr_demo.gallery.location import locate_gallery
from corr_demo.gallery.rankers import Ranking, Search
from corr_demo.gallery.reader import Gallery
from corr_demo.gallery.shards import store_of
from corr_demo.hardware import pick_device
from corr_demo.images import PhotoLike, open_photo
from corr_demo.matching.matchers import Transfer
from corr_demo.methods import METHODS, method_named, methods_named
from corr_demo.query import Query, Question
from corr_demo.recipes import Settings
from corr_demo.vote import Vote

NEIGHBORS_SHOWN = 5
_RIVAL_PHOTOS = 10  # the fewest of a rival's nearest photos that are scored


class Explainer:
    """Classifies photos against one gallery. It keeps nothing about the photos that it is asked about."""

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        self._recipe = gallery.manifest.recipe
        self.encoder = make_encoder(self._recipe, gallery.load_matcher, gallery.device)
        gallery.check_weights(self.encoder.backbone_sha256, gallery.manifest.backbone_sha256)

    @classmethod
    def load(cls, gallery: str | os.PathLike[str] | None = None, device: str | None = None) -> "Explainer":
        """Open a folder, "hf://owner/name[@revision]", or by default the starter gallery."""
        return cls(Gallery(locate_gallery(gallery), pick_device(device)))

    @property
    def settings(self) -> Settings:
        """The gallery's own settings. Pass `settings.replace(k=10)` to `explain` to change one."""
        return self.gallery.fitted.settings

    @torch.inference_mode()
    def embed(self, photo: PhotoLike, *, methods: Sequence[str] = METHODS) -> Query:
        """Run the networks once, for any number of calls to `explain`. Fewer `methods` may spare the matcher."""
        decoded = open_photo(photo)
        [frame], features = self.encoder.encode([decoded], "source", methods_named(methods))
        arrays = tuple(None if each is None else each.cpu().numpy() for each in features)
        return Query(self.gallery.manifest.fingerprint, frame, arrays, decoded.sharp_jpeg())

    def explain(
        self,
        photo: PhotoLike | Query,
        method: str = "emd",
        *,
        focus: ArrayLike | None = None,
        settings: Settings | None = None,
    ) -> Explanation:
        """Classify a path, a PIL image or an embedded query by "knn", "emd" or "chm".

        With a `focus`, a list of (x, y), only the cells under those points are compared.
        """
        settings = settings or self.settings
        return self.explain_shares(photo, method, settings, [settings.whole_photo], focus)[0]

    @torch.inference_mode()
    def explain_shares(
        self,
        photo: PhotoLike | Query,
        method: str,
        settings: Settings,
        shares: Sequence[float],
        focus: ArrayLike | None = None,
    ) -> list[Explanation]:
        """`explain` for several values of the `whole_photo` setting, at the cost of one."""
        question = self._pose(photo, method, settings, focus)
        ranking = self.gallery.ranker.rank(question.search)
        unfamiliar = self.gallery.is_unfamiliar(question.subject, ranking.candidates)
        return [self._conclude(question, ranking, settings.replace(whole_photo=share), unfamiliar) for share in shares]

    @torch.inference_mode()
    def why_not(self, photo: PhotoLike | Query, result: Explanation, label: str | None = None) -> Explanation:
        """The photo's `result` with a `rival`: another class's best photos, scored just as the winner's were.

        With no `label`, or the winner's, it is the strongest rival.
        """
        question = self._pose(photo, result.method, result.settings, result.focus)
        if question.jpeg != result.jpeg:
            raise CorrDemoError("This result is of another photo")
        strongest = result.next_best or self._nearest_class_besides(result.label, question.search)
        label = strongest if label is None else self.gallery.class_named(label)
        label = strongest if label == result.label else label
        ranked = {each.source: each for each in result.candidates if each.label == label}
        count = min(max(len(ranked), _RIVAL_PHOTOS), self.gallery.classes[label])
        ranking = self._rank_some(question.search, count, self._photos_of(label))
        neighbors = []
        for at in ranking.best_first(result.settings.whole_photo)[:NEIGHBORS_SHOWN]:
            source = self.gallery.index.sources[ranking.candidates[at]]
            candidate = ranked.get(source, Candidate(source, label, None, None))
            neighbors.append(self._neighbor(candidate, question, ranking, at, result.settings))
        vote = next((each for each in result.runners_up if each.label == label), Vote(label, 0, 0.0))
        return replace(result, rival=Rival(**vars(vote), is_strongest=label == strongest, neighbors=tuple(neighbors)))

    @torch.inference_mode()
    def compare(
        self,
        first: PhotoLike | Query,
        second: PhotoLike,
        method: str = "emd",
        *,
        focus: ArrayLike | None = None,
        settings: Settings | None = None,
    ) -> Comparison:
        """The score and boxes that `second` would get, by "emd" or "chm", if it were in the gallery."""
        if method_named(method) == "knn":
            raise CorrDemoError("kNN finds no correspondences; use emd or chm")
        settings = settings or self.settings
        question = self._pose(first, method, settings.replace(n=1, k=1), focus)
        other = open_photo(second)
        store = store_of(other, self.encoder)
        match = question.match(store, self.gallery.ranker.over(store).rank(question.search), 0, settings.whole_photo)
        return Comparison(match=replace(match, jpeg=other.sharp_jpeg()), **question.result_fields(settings))

    @torch.inference_mode()
    def nearest(self, photo: PhotoLike | Query, count: int) -> list[str]:
        """The sources of the gallery photos that are most alike overall, whatever their classes."""
        ranking = self.gallery.ranker.rank(self._pose(photo, "knn", self.settings.replace(n=count, k=1)).search)
        return [self.gallery.index.sources[candidate] for candidate in ranking.candidates]

    def transfer(self, source: PhotoLike, target: PhotoLike, points: ArrayLike) -> Points:
        """Where the matcher puts the (x, y) `points` of `source` in `target`: (P, 2). It sees both photos whole."""
        return self.encoder.matcher.transfer(open_photo(source), open_photo(target), points)

    def transfer_between(self, source: PhotoLike, target: PhotoLike) -> Transfer:
        """`transfer` as a function of the points alone, which runs no backbone."""
        return self.encoder.matcher.between(open_photo(source), open_photo(target))

    def _pose(
        self, photo: PhotoLike | Query, method: str, settings: Settings, focus: ArrayLike | None = None
    ) -> Question:
        method = method_named(method)
        self._recipe.check(settings, len(self.gallery))
        query = photo if isinstance(photo, Query) else self.embed(photo, methods=[method])
        if query.fingerprint != self.gallery.manifest.fingerprint:
            raise CorrDemoError("This query was embedded by other networks than the gallery's; embed the photo again")
        return Question.pose(query, method, settings, focus, self.encoder)

    def _nearest_class_besides(self, label: str, search: Search) -> str:
        [nearest] = self._rank_some(replace(search, method="knn"), 1, ~self._photos_of(label)).candidates
        return self.gallery.index.labels[nearest]

    def _photos_of(self, label: str) -> torch.Tensor:
        return self.gallery.ballot.classes == list(self.gallery.classes).index(label)

    def _rank_some(self, search: Search, count: int, among: torch.Tensor) -> Ranking:
        return self.gallery.ranker.rank(replace(search, settings=search.settings.replace(n=count, k=1)), among)

    def _conclude(self, question: Question, ranking: Ranking, settings: Settings, unfamiliar: bool) -> Explanation:
        share = 1.0 if question.search.method == "knn" else settings.whole_photo
        order, index = ranking.best_first(share), self.gallery.index
        photos, voters = [ranking.candidates[at] for at in order], order[: settings.k]
        candidates = tuple(
            Candidate(index.sources[photo], index.labels[photo], at + 1, rank)
            for rank, (at, photo) in enumerate(zip(order, photos, strict=True), 1)
        )
        scores = ranking.scores(share)[voters].cpu()
        winner, *runners_up = self.gallery.ballot.count(photos[: settings.k], scores, share, settings.ties)
        shown = [(each, at) for each, at in zip(candidates, voters, strict=False) if each.label == winner.label]
        return Explanation(
            **vars(winner),
            unfamiliar=unfamiliar,
            calibrated=self._recipe.fitted,
            runners_up=tuple(runners_up),
            neighbors=tuple(
                self._neighbor(each, question, ranking, at, settings) for each, at in shown[:NEIGHBORS_SHOWN]
            ),
            candidates=candidates,
            **question.result_fields(settings),
        )

    def _neighbor(
        self, candidate: Candidate, question: Question, ranking: Ranking, at: int, settings: Settings
    ) -> Neighbor:
        return Neighbor(
            **vars(candidate), **vars(question.match(self.gallery.photos, ranking, at, settings.whole_photo))
        )
