"""Photo → candidates → ranking → vote → explanation."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace

import torch
from numpy.typing import ArrayLike

from corr_demo.classify.methods import METHOD_NAMES, METHODS, method_named, methods_named
from corr_demo.classify.scoring.scorer import Ranking, Search
from corr_demo.classify.voting.aggregator import Vote
from corr_demo.common.batching import batched, in_parallel
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.disk import Gallery
from corr_demo.gallery.location import locate_gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.framing import Frame, Points
from corr_demo.images.photos import Photo, PhotoLike, detached, open_photo, photo_or_problem
from corr_demo.models.matching.matchers import Transfer
from corr_demo.models.runtime import photos_at_once, pick_device
from corr_demo.queries import Batch, Query, Question, match_in_pixels
from corr_demo.recipes import Settings
from corr_demo.results import Candidate, Comparison, Explanation, Neighbor, Rival

NEIGHBORS_SHOWN = 5
_RIVAL_PHOTOS = 10  # the fewest of a rival's nearest photos that are scored


class Explainer:
    """Classifies photos against one gallery. It keeps nothing about the photos that it is asked about."""

    def __init__(self, gallery: Gallery) -> None:
        self.gallery, self.encoder, self._recipe = gallery, gallery.encoder, gallery.manifest.recipe
        self.classes, self.photos = list(gallery.classes), len(gallery)  # that it may answer with, and compare with
        self._among: torch.Tensor | None = None

    @classmethod
    def load(cls, gallery: str | os.PathLike[str] | None = None, device: str | None = None) -> "Explainer":
        """Open a folder, "hf://owner/name[@revision]", or by default the starter gallery."""
        return cls(Gallery(locate_gallery(gallery), pick_device(device)))

    @property
    def settings(self) -> Settings:
        """The gallery's own settings. Pass `settings.replace(k=10)` to `explain` to change one."""
        return self.gallery.fitted.settings

    def only(self, classes: Collection[str]) -> "Explainer":
        """One that answers with none but these classes, as if the gallery had no others."""
        narrowed = copy(self)
        wanted = {self.gallery.class_named(name) for name in classes}
        narrowed._among = torch.tensor([label in wanted for label in self.gallery.index.labels])
        narrowed.classes, narrowed.photos = sorted(wanted), int(narrowed._among.sum())
        return narrowed

    def check(self, settings: Settings) -> None:
        self._recipe.check(settings, self.photos)

    def candidates(self, batch: Batch, count: int) -> list[Ranking]:
        """Each photo's nearest, before any re-ranking."""
        search = self._pose(batch, "knn", self.settings.replace(n=count, k=1)).search
        return self.gallery.ranker.rank(search, self._among)

    def embed(self, photo: PhotoLike, *, methods: Sequence[str] = METHODS) -> Query:
        """Run the networks once, for any number of calls to `explain`. Fewer `methods` may spare the matcher."""
        return self.encode([photo], methods).to_query(self.gallery.manifest.fingerprint)

    @torch.inference_mode()
    def encode(self, photos: Sequence[PhotoLike], methods: Sequence[str]) -> Batch:
        """`embed` for several photos, whose features stay on the device."""
        return Batch.encode(in_parallel(open_photo, photos), methods_named(methods), self.encoder)

    def explain(
        self,
        photo: PhotoLike | Query,
        method: str = "emd",
        *,
        focus: ArrayLike | None = None,
        settings: Settings | None = None,
    ) -> Explanation:
        """Classify a path, a PIL image or an embedded query by "knn", "emd", "chm" or, with no reasons, "linear".

        With a `focus`, a list of (x, y), only the cells under those points are compared.
        """
        settings = settings or self.settings
        return self.explain_batch(self._batch_of(photo, method), method, settings, focus=focus)[0][0]

    def explain_many(
        self, photos: Iterable[PhotoLike], method: str = "emd", *, settings: Settings | None = None
    ) -> Iterator[Explanation]:
        """`explain` for each photo in turn, in batches. That is faster, and may round differently."""
        for some in batched(map(detached, photos), photos_at_once(self.gallery.device)):
            readable: list[Photo] = []
            for photo in in_parallel(photo_or_problem, some):
                if isinstance(photo, CorrDemoError):
                    yield from self.explain_many(readable, method, settings=settings)
                    raise photo
                readable.append(photo)
            yield from self.explain_batch(self.encode(readable, [method]), method, settings or self.settings)[0]

    @torch.inference_mode()
    def explain_batch(
        self,
        batch: Batch,
        method: str,
        settings: Settings,
        others: Sequence[Settings] = (),
        focus: ArrayLike | None = None,
    ) -> list[list[Explanation]]:
        """Each photo's result; and then, at little cost, the same under each of the `others`.

        Those may differ from `settings` only in `k`, `ties`, `whole_photo` and a lower `n`.
        """
        question = self._pose(batch, method, settings, focus)
        rankings = self.gallery.ranker.rank(question.search, self._among)
        unfamiliar = self.gallery.are_unfamiliar(question.subjects, [each.candidates for each in rankings])
        if question.search.method == "linear":
            return [self._by_linear(question, each, unfamiliar) for each in (settings, *others)]
        return [
            [self._conclude(question, row, ranking, each, unfamiliar[row]) for row, ranking in enumerate(rankings)]
            for each in (settings, *others)
        ]

    @torch.inference_mode()
    def why_not(self, photo: PhotoLike | Query, result: Explanation, label: str | None = None) -> Explanation:
        """The photo's `result` with a `rival`: another class's best photos, scored just as the winner's were.

        With no `label`, or the winner's, it is the strongest rival.
        """
        if result.method == "linear":
            raise CorrDemoError("The linear baseline compares no photos, so it cannot say why; use knn, emd or chm")
        question = self._pose(self._batch_of(photo, result.method), result.method, result.settings, result.focus)
        if question.jpegs != [result.jpeg]:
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
            neighbors.append(self._neighbor(candidate, question.frames[0], ranking, at, result.settings))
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
        if (method := method_named(method)) not in ("emd", "chm"):
            raise CorrDemoError(f"{METHOD_NAMES[method]} finds no correspondences; use emd or chm")
        settings = settings or self.settings
        question = self._pose(self._batch_of(first, method), method, settings.replace(n=1, k=1), focus)
        other = open_photo(second)
        store = PhotoStore.of_photo(other, self.encoder)
        [ranking] = self.gallery.ranker.over(store).rank(question.search)
        match = match_in_pixels(question.frames[0], store, ranking, 0, settings.whole_photo)
        return Comparison(match=replace(match, jpeg=other.sharp_jpeg()), **question.result_fields(0, settings))

    @torch.inference_mode()
    def nearest(self, photo: PhotoLike | Query, count: int) -> list[str]:
        """The sources of the gallery photos that are most alike overall, whatever their classes."""
        [ranking] = self.candidates(self._batch_of(photo, "knn"), count)
        return [self.gallery.index.sources[candidate] for candidate in ranking.candidates]

    def transfer(self, source: PhotoLike, target: PhotoLike, points: ArrayLike) -> Points:
        """Where the matcher puts the (x, y) `points` of `source` in `target`: (P, 2). It sees both photos whole."""
        return self.encoder.matcher.transfer(open_photo(source), open_photo(target), points)

    def transfer_between(self, source: PhotoLike, target: PhotoLike) -> Transfer:
        """`transfer` as a function of the points alone, which runs no backbone."""
        return self.encoder.matcher.between(open_photo(source), open_photo(target))

    def _batch_of(self, photo: PhotoLike | Query, method: str) -> Batch:
        if not isinstance(photo, Query):
            return self.encode([photo], [method])
        if photo.fingerprint != self.gallery.manifest.fingerprint:
            raise CorrDemoError("This query was embedded by other networks than the gallery's; embed the photo again")
        return Batch.of(photo, self.gallery.device)

    def _pose(self, batch: Batch, method: str, settings: Settings, focus: ArrayLike | None = None) -> Question:
        self.check(settings)
        return Question.pose(batch, method_named(method), settings, focus, self.encoder)

    def _nearest_class_besides(self, label: str, search: Search) -> str:
        [nearest] = self._rank_some(replace(search, method="knn"), 1, ~self._photos_of(label)).candidates
        return self.gallery.index.labels[nearest]

    def _photos_of(self, label: str) -> torch.Tensor:
        return self.gallery.ballot.classes == list(self.gallery.classes).index(label)

    def _rank_some(self, search: Search, count: int, among: torch.Tensor) -> Ranking:
        return self.gallery.ranker.rank(replace(search, settings=search.settings.replace(n=count, k=1)), among)[0]

    def _by_linear(self, question: Question, settings: Settings, unfamiliar: list[bool]) -> list[Explanation]:
        answers = self.gallery.linear.answers(question.search.query, None if self._among is None else self.classes)
        return [
            Explanation(
                **vars(winner),
                unfamiliar=unfamiliar[row],
                calibrated=False,
                runners_up=tuple(runners_up),
                neighbors=(),
                candidates=(),
                **question.result_fields(row, settings),
            )
            for row, (winner, *runners_up) in enumerate(answers)
        ]

    def _conclude(
        self, question: Question, row: int, ranking: Ranking, settings: Settings, unfamiliar: bool
    ) -> Explanation:
        share = 1.0 if question.search.method == "knn" else settings.whole_photo
        order, index = [at for at in ranking.best_first(share) if at < settings.n], self.gallery.index
        photos, voters = [ranking.candidates[at] for at in order], order[: settings.k]
        candidates = tuple(
            Candidate(index.sources[photo], index.labels[photo], at + 1, rank)
            for rank, (at, photo) in enumerate(zip(order, photos, strict=True), 1)
        )
        scores = ranking.scores(share)[voters]
        winner, *runners_up = self.gallery.ballot.count(photos[: settings.k], scores, share, settings.ties)
        shown = [(each, at) for each, at in zip(candidates, voters, strict=False) if each.label == winner.label]
        return Explanation(
            **vars(winner),
            unfamiliar=unfamiliar,
            calibrated=self._recipe.fitted,
            runners_up=tuple(runners_up),
            neighbors=tuple(
                self._neighbor(each, question.frames[row], ranking, at, settings)
                for each, at in shown[:NEIGHBORS_SHOWN]
            ),
            candidates=candidates,
            **question.result_fields(row, settings),
        )

    def _neighbor(self, candidate: Candidate, query: Frame, ranking: Ranking, at: int, settings: Settings) -> Neighbor:
        return Neighbor(
            **vars(candidate), **vars(match_in_pixels(query, self.gallery.photos, ranking, at, settings.whole_photo))
        )
