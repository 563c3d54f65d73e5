"""Photo → candidates → ranking → vote → explanation."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from corr_demo.encoder import Features, make_encoder
from corr_demo.errors import CorrDemoError
from corr_demo.explanation import Array, Explanation, Neighbor, Pair, Vote
from corr_demo.framing import Frame
from corr_demo.gallery.location import locate_gallery
from corr_demo.gallery.rankers import Ranking
from corr_demo.gallery.reader import Gallery
from corr_demo.hardware import pick_device
from corr_demo.images import PhotoLike, open_photo
from corr_demo.methods import METHODS, method_named, methods_named
from corr_demo.recipes import Settings
from corr_demo.vote import best_first, class_numbers, weighted_vote, weights_for

NEIGHBORS_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Query:
    """A photo as the networks saw it. Picklable, and on the CPU."""

    fingerprint: str  # of those networks
    frame: Frame
    features: tuple[Array | None, ...] = field(repr=False)  # the fields of `Features`


class Explainer:
    """Classifies photos against one gallery. It keeps nothing about the photos that it is asked about."""

    def __init__(self, gallery: Gallery) -> None:
        self.gallery = gallery
        self._recipe = gallery.manifest.recipe
        self._encoder = make_encoder(self._recipe, gallery.load_matcher, gallery.device)
        gallery.check_weights(self._encoder.backbone_sha256, gallery.manifest.backbone_sha256)
        self._classes = class_numbers(gallery.index.labels)
        self._class_sizes = self._classes.bincount()

    @classmethod
    def load(cls, gallery: str | os.PathLike[str] | None = None, device: str | None = None) -> "Explainer":
        """Open a folder, "hf://owner/name", or by default the starter gallery."""
        return cls(Gallery(locate_gallery(gallery), pick_device(device)))

    @property
    def settings(self) -> Settings:
        """The gallery's own settings. Pass `settings.replace(k=10)` to `explain` to change one."""
        return self.gallery.fitted.settings

    @torch.inference_mode()
    def embed(self, photo: PhotoLike, *, methods: Sequence[str] = METHODS) -> Query:
        """Run the networks once, for any number of calls to `explain`. Fewer `methods` may spare the matcher."""
        [frame], features = self._encoder.encode([open_photo(photo)], "source", methods_named(methods))
        arrays = tuple(None if each is None else each.cpu().numpy() for each in features)
        return Query(self.gallery.manifest.fingerprint, frame, arrays)

    def explain(
        self, photo: PhotoLike | Query, method: str = "emd", *, settings: Settings | None = None
    ) -> Explanation:
        """Classify a path, a PIL image or an embedded query by "knn", "emd" or "chm"."""
        settings = settings or self.settings
        return self.explain_shares(photo, method, settings, [settings.whole_photo])[0]

    @torch.inference_mode()
    def explain_shares(
        self, photo: PhotoLike | Query, method: str, settings: Settings, shares: Sequence[float]
    ) -> list[Explanation]:
        """`explain` for several values of the `whole_photo` setting, at the cost of one."""
        method = method_named(method)
        frame, features, ranking = self._rank(photo, method, settings)
        unfamiliar = self.gallery.is_unfamiliar(features.embeddings[0], ranking.candidates)
        return [
            self._conclude(frame, ranking, method, settings.replace(whole_photo=share), unfamiliar) for share in shares
        ]

    @torch.inference_mode()
    def nearest(self, photo: PhotoLike | Query, count: int) -> list[str]:
        """The sources of the gallery photos that are most alike overall, whatever their classes."""
        *_, ranking = self._rank(photo, "knn", self.settings.replace(n=count, k=1))
        return [self.gallery.index.sources[candidate] for candidate in ranking.candidates]

    def transfer(self, source: PhotoLike, target: PhotoLike, points: ArrayLike) -> NDArray[np.float64]:
        """Where the matcher puts the (x, y) `points` of `source` in `target`: (P, 2). It sees both photos whole."""
        return self._encoder.matcher.transfer(open_photo(source), open_photo(target), points)

    def _rank(self, photo: PhotoLike | Query, method: str, settings: Settings) -> tuple[Frame, Features, Ranking]:
        self._recipe.check(settings, len(self.gallery))
        query = photo if isinstance(photo, Query) else self.embed(photo, methods=[method])
        if query.fingerprint != self.gallery.manifest.fingerprint:
            raise CorrDemoError("This query was embedded by other networks than the gallery's; embed the photo again")
        features = Features._make(
            None if each is None else torch.tensor(each, device=self.gallery.device) for each in query.features
        )
        return query.frame, features, self.gallery.ranker.rank(features, method, settings, self._encoder)

    def _conclude(
        self, frame: Frame, ranking: Ranking, method: str, settings: Settings, unfamiliar: bool
    ) -> Explanation:
        share = 1.0 if method == "knn" else settings.whole_photo
        scores, voters = (each[: settings.k].cpu() for each in ranking.scores(share).sort(descending=True, stable=True))
        photos = [ranking.candidates[at] for at in voters.tolist()]
        winner, *runners_up = self._vote(photos, scores, share, settings)
        shown = [
            (at, score)
            for at, score, photo in zip(voters.tolist(), scores.tolist(), photos, strict=True)
            if self.gallery.index.labels[photo] == winner.label
        ]
        return Explanation(
            label=winner.label,
            confidence=winner.confidence,
            votes=winner.votes,
            unfamiliar=unfamiliar,
            calibrated=self._recipe.fitted,
            runners_up=tuple(runners_up),
            neighbors=tuple(self._neighbor(frame, ranking, *each, share) for each in shown[:NEIGHBORS_SHOWN]),
            method=method,
            matcher=self._encoder.matcher.name if method == "chm" else None,
            recipe=self._recipe.name,
            settings=settings,
            size=frame.size,
            frame=frame.box,
        )

    def _vote(self, photos: list[int], scores: torch.Tensor, share: float, settings: Settings) -> list[Vote]:
        """Each class that got a vote, best first."""
        labels = [self.gallery.index.labels[photo] for photo in photos]
        counts = Counter(labels)
        if self._recipe.fitted:
            weights = weights_for(share, self.gallery.fitted.votes)
            voted, _ = weighted_vote(scores.double()[None], self._classes[None, photos], self._class_sizes, weights)
            confidences = dict(zip(labels, voted[0].tolist(), strict=True))
        else:
            confidences = {label: votes / settings.k for label, votes in counts.items()}
        order = best_first(confidences, labels if settings.ties == "rank" else self.gallery.classes)
        return [Vote(label, counts[label], confidences[label]) for label in order]

    def _neighbor(self, query_frame: Frame, ranking: Ranking, at: int, score: float, share: float) -> Neighbor:
        photo, index, matches = ranking.candidates[at], self.gallery.index, ranking.matches
        frame = self.gallery.photos.frame(photo)
        neighbor = Neighbor(
            source=index.sources[photo],
            label=index.labels[photo],
            score=score,
            whole_photo_term=share * float(ranking.cosines[at]),
            undrawn_term=0.0 if matches is None else (1 - share) * float(matches.scores[at] - matches.terms.sum(1)[at]),
            size=frame.size,
            frame=frame.box,
            jpeg=self.gallery.photos.jpeg(photo),
        )
        if matches is None:
            return neighbor

        grid, span = self._recipe.grid, self._recipe.span
        columns = (matches.query_cells, matches.candidate_cells, matches.similarities, matches.terms, matches.drawn)
        pairs = tuple(
            Pair(query_frame.cell_box(ours, grid, span), frame.cell_box(theirs, grid, span), cosine, (1 - share) * term)
            for ours, theirs, cosine, term, drawn in zip(*(column[at].tolist() for column in columns), strict=True)
            if drawn
        )
        query_importance, importance = matches.importance_maps(at)
        return replace(
            neighbor, pairs=pairs, query_importance=query_importance, importance=importance, flow=matches.flow(at)
        )
