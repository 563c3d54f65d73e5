"""The explainer, which takes a photo and returns its class with the evidence."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, wraps
from itertools import batched, compress
from typing import Any, cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from corr_demo import assembly
from corr_demo.classify.classifier import Classifier
from corr_demo.classify.methods import METHOD_NAMES, METHODS, method_named, methods_named
from corr_demo.classify.ranking import Ranking, Request
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Vote
from corr_demo.common.background import foreground
from corr_demo.common.digests import digest
from corr_demo.common.threads import in_parallel
from corr_demo.contrasts import contrasts
from corr_demo.datasets.credits import credit_rows, credits_by_photo
from corr_demo.datasets.names import as_shown
from corr_demo.editing.editor import Editor
from corr_demo.errors import CorrDemoError, naming_gpu_faults
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Index
from corr_demo.gallery.location import locate_gallery, own_folder
from corr_demo.gallery.shards import encode_shards
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.framing import Frame, Points
from corr_demo.images.photos import Photo, PhotoLike, each_photo, open_photo, photo_or_problem, snapshot
from corr_demo.models.matching.matchers import Transfer
from corr_demo.models.runtime import Runtime
from corr_demo.persistence import load_classifier
from corr_demo.queries import Batch, Query
from corr_demo.results import NEIGHBORS_SHOWN, Candidate, Comparison, Explanation, Neighbor, Rival
from corr_demo.teachable import Teachable

_RIVAL_PHOTOS = 10  # the fewest of a rival's nearest photos that are scored


def _on_one_edition[F: Callable[..., Any]](method: F) -> F:
    """Run a method on the gallery as it is at the call, whatever is edited meanwhile."""

    @wraps(method)
    def run(self: "Explainer", *arguments: Any, **keywords: Any) -> Any:
        with foreground(), naming_gpu_faults(), torch.inference_mode():
            return method(self.as_it_is(), *arguments, **keywords)

    return cast(F, run)


class Explainer(Teachable):
    """Classifies photos against one gallery, says why, and learns from corrections. Get one from `Explainer.load`.

    A photo is a path, bytes, an open file, a PIL image, a NumPy array or a tensor. Points are (x, y), in pixels of
    the upright original. Bad input raises `CorrDemoError`. An explainer keeps nothing about the photos that it is
    asked about, so threads may share one, even while it is edited.

    Attributes:
        name: The gallery's folder or address as it was given, for reports.
    """

    def __init__(self, classifier: Classifier, name: str = "in memory") -> None:
        self.editor, self.name = Editor(classifier, own_folder(classifier.gallery)), name
        self._edition: Classifier | None = None  # set in a copy that does not follow later edits
        self._among: Tensor | None = None
        with naming_gpu_faults():
            self.gallery.load_networks()

    @classmethod
    def load(cls, gallery: str | os.PathLike[str] | None = None, device: str | None = None) -> "Explainer":
        """Open a gallery and load its networks.

        Args:
            gallery: A folder, or "hf://owner/name[@revision]". The default is the starter gallery.
            device: "cpu", "cuda", "cuda:1" or "mps". The default is CUDA if there is a GPU that works.

        Returns:
            An explainer for that gallery.
        """
        return cls(
            load_classifier(locate_gallery(gallery), Runtime.choose(device)), as_shown(os.fspath(gallery or "starter"))
        )

    @property
    def classes(self) -> list[str]:
        """The labels that it may answer with."""
        gallery, among = self.gallery, self._among
        return list(gallery.classes) if among is None else sorted(set(compress(gallery.index.labels, among.tolist())))

    @property
    def photos(self) -> int:
        """How many gallery photos it compares with."""
        return len(self.gallery) if self._among is None else int(self._among.sum())

    @property
    def settings(self) -> Settings:
        """The gallery's own settings. Pass `settings.replace(k=10)` to `explain` to change one."""
        return self.classifier.fitted.settings

    @_on_one_edition
    def embed(self, photo: PhotoLike, *, methods: Sequence[str] = METHODS) -> Query:
        """Run the networks on a photo once, for any number of questions about it.

        Args:
            photo: The photo.
            methods: The methods that will be asked for. Naming fewer may spare the matcher.

        Returns:
            A query, which `explain`, `explain_many`, `why_not`, `compare` and `nearest` take in place of the photo.
        """
        return self.encode([photo], methods).to_query(self.gallery.fingerprint)

    @_on_one_edition
    def explain(
        self,
        photo: PhotoLike | Query,
        method: str = "emd",
        *,
        focus: ArrayLike | None = None,
        settings: Settings | None = None,
    ) -> Explanation:
        """Classify a photo.

        Args:
            photo: The photo, or a query from `embed`.
            method: "knn", "emd" or "chm"; or "linear", the baseline that gives no reasons.
            focus: A list of (x, y) points. Only the cells under them are compared.
            settings: Settings to use in place of the gallery's own.

        Returns:
            The label, every class's probability, and the best neighbours with their boxes.
        """
        return self._explain(self._batch_of(photo, method, focus), method, settings)[0]

    def explain_many(
        self, photos: Iterable[PhotoLike | Query] | PhotoLike, method: str = "emd", *, settings: Settings | None = None
    ) -> Iterator[Explanation]:
        """Classify photos in batches. That is faster than `explain`, and may round differently.

        Args:
            photos: Any iterable of photos or queries, an array of stacked photos, or a single photo.
            method: As for `explain`.
            settings: As for `explain`.

        Yields:
            Each photo's result, in order. At an unreadable photo it raises, once the earlier results are out.
        """
        held = (each if isinstance(each, Query) else snapshot(each) for each in each_photo(photos))
        for some in batched(held, self.gallery.encoder.runtime.batch_size):
            waiting: list[Photo] = []
            for each in in_parallel(lambda each: each if isinstance(each, Query) else photo_or_problem(each), some):
                if isinstance(each, Photo):
                    waiting.append(each)
                    continue
                yield from self._explain_photos(waiting, method, settings)
                waiting = []
                if isinstance(each, CorrDemoError):
                    raise each
                yield self.explain(each, method, settings=settings)
            yield from self._explain_photos(waiting, method, settings)

    @_on_one_edition
    def why_not(self, photo: PhotoLike | Query, result: Explanation, label: str | None = None) -> Explanation:
        """Show another class's best photos, scored just as the winner's were, and the boxes that tell them apart.

        Args:
            photo: The photo, or its query.
            result: What `explain` returned for it.
            label: The other class. With none, or with the winner's, it is the strongest rival.

        Returns:
            The same result, with its `rival` filled in.
        """
        if result.method == "linear":
            raise CorrDemoError("The linear baseline compares no photos, so it cannot say why; use knn, emd or chm")
        batch = self._batch_of(photo, result.method, result.focus)
        if batch.jpegs != [result.jpeg]:
            raise CorrDemoError("This result is of another photo")
        labels, numbers = self.gallery.index.labels, self.gallery.numbers
        if any(
            each.source not in numbers or labels[numbers[each.source]] != each.label
            for each in (*result.candidates, *result.shown)
        ):
            raise CorrDemoError("This result is from another gallery, or from before an edit; explain the photo again")
        request, strongest = self.request(batch, result.method, result.settings), result.next_best
        if strongest is None:
            others = self._allowed(~self._photos_of(result.label))
            if not others.any():
                raise CorrDemoError(f"There is no photo of any class but {result.label!r} to compare with")
            [nearest] = self._rank(replace(request, method="knn"), 1, others).candidates
            strongest = self.gallery.index.labels[nearest]
        label = strongest if label is None else self.gallery.class_named(label)
        label = strongest if label == result.label else label
        if not (photos := self._allowed(self._photos_of(label))).any():
            raise CorrDemoError(f"There is no other photo of {label!r} to compare with")

        count = max(sum(each.label == label for each in result.candidates), _RIVAL_PHOTOS)
        neighbors = self._best_among(photos, count, request, batch.frames[0], result)
        vote = next((each for each in result.runners_up if each.label == label), Vote(label, 0, 0.0))
        boxes, telling = contrasts(self.classifier, request, result, neighbors)
        rival = Rival(
            **vars(vote), is_strongest=label == strongest, neighbors=neighbors, contrasts=telling, boxes=boxes
        )
        return replace(result, rival=rival)

    @_on_one_edition
    def compare(
        self,
        first: PhotoLike | Query,
        second: PhotoLike,
        method: str = "emd",
        *,
        focus: ArrayLike | None = None,
        settings: Settings | None = None,
    ) -> Comparison:
        """Pair the patches of any two photos.

        Args:
            first: The photo, or query, on which the boxes are chosen.
            second: The photo in which their partners are found.
            method: "emd" or "chm".
            focus: As for `explain`, in the first photo.
            settings: As for `explain`.

        Returns:
            A comparison, whose `match` has the score and boxes that `second` would get if it were in the gallery.
        """
        if (method := method_named(method)) not in ("emd", "chm"):
            raise CorrDemoError(f"{METHOD_NAMES[method]} finds no correspondences; use emd or chm")
        batch, other, settings = self._batch_of(first, method, focus), open_photo(second), settings or self.settings
        request = replace(self.request(batch, method, settings.replace(n=1, k=1)), among=None)
        encoder, kind = self.gallery.encoder, self.recipe.scorer
        photos = PhotoStore(list(encode_shards(encoder, [("00", other)])), [0], encoder)
        scorer = kind(Gallery(Index([""], [""], [0]), photos), kind.prepare(self.classifier.fitted.scorer, photos))
        match = assembly.match(scorer, batch.frames[0], scorer.rank(request)[0], 0, settings.whole_photo)
        fields = assembly.result_fields(self.classifier, batch, replace(request, settings=settings), 0)
        return Comparison(match=replace(match, jpeg=other.sharp_jpeg()), **fields)

    @_on_one_edition
    def nearest(self, photo: PhotoLike | Query, count: int) -> list[str]:
        """Find the gallery photos that are most alike overall, whatever their classes.

        Args:
            photo: The photo, or its query.
            count: How many to find.

        Returns:
            Their sources, nearest first.
        """
        request = self.request(self._batch_of(photo, "knn"), "knn", self.settings.replace(n=count, k=1))
        return [self.gallery.index.sources[each] for each in self.classifier.scorer.rank(request)[0].candidates]

    def transfer(self, source: PhotoLike, target: PhotoLike, points: ArrayLike) -> Points:
        """Find where points of one photo lie in another. The matcher sees both photos whole.

        Args:
            source: The photo that the points are in.
            target: The photo to find them in.
            points: A list of P (x, y) points.

        Returns:
            A (P, 2) array of (x, y) points in `target`.
        """
        return self.gallery.encoder.matcher.transfer(open_photo(source), open_photo(target), points)

    def transfer_between(self, source: PhotoLike, target: PhotoLike) -> Transfer:
        """Look at two photos once, for any number of transfers between them.

        Args:
            source: As for `transfer`.
            target: As for `transfer`.

        Returns:
            A function that takes the points and returns what `transfer` would. It runs no backbone.
        """
        return self.gallery.encoder.matcher.between(open_photo(source), open_photo(target))

    # The rest is for the package's own use.

    @property
    def classifier(self) -> Classifier:
        return self._edition or self.editor.classifier

    @property
    def gallery(self) -> Gallery:
        return self.classifier.gallery

    @property
    def recipe(self) -> Recipe:
        return self.classifier.recipe

    def as_it_is(self) -> "Explainer":
        """Return an explainer that later edits do not change."""
        steady = copy(self)
        steady._edition = self.classifier
        return steady

    @property
    def edition(self) -> str:
        """A hash that differs between any two explainers that may answer differently under the same settings."""
        fitted = self.classifier.fitted
        return digest(
            repr([self.gallery.edition, self.recipe.name, fitted.votes, fitted.limits, self.classes]).encode()
        )

    def only(self, classes: Collection[str]) -> "Explainer":
        """Return an explainer that answers with none but these classes."""
        wanted = {self.gallery.class_named(name) for name in classes}
        return self.among(torch.tensor([label in wanted for label in self.gallery.index.labels]))

    def among(self, photos: Tensor) -> "Explainer":
        """Return an explainer that compares with none but the gallery photos for which `photos` is true."""
        narrowed = self.as_it_is()
        narrowed._among = photos
        return narrowed

    @cached_property
    def credits(self) -> dict[str, list[str]]:
        """The author, licence and the like of each gallery photo that has any, by its source."""
        return credits_by_photo(credit_rows(self.gallery.credits), self.gallery.index.sources)

    def check(self, settings: Settings) -> None:
        """Raise if the gallery cannot be asked with these settings."""
        self.recipe.check(settings, self.photos)

    @_on_one_edition
    def encode(self, photos: Sequence[PhotoLike], methods: Sequence[str]) -> Batch:
        """Run the networks on several photos, whose features stay on the device."""
        describe, decoded = self.recipe.needs_matcher(methods_named(methods)), in_parallel(open_photo, photos)
        return Batch(*self.gallery.encoder.encode(decoded, "source", describe), in_parallel(Photo.sharp_jpeg, decoded))

    def request(self, batch: Batch, method: str, settings: Settings) -> Request:
        """Check a question about a batch, and put it in the classifier's terms."""
        self.check(settings)
        return Request(batch.features, method_named(method), settings, batch.focus_cells, self._among)

    def _explain(self, batch: Batch, method: str, settings: Settings | None) -> list[Explanation]:
        request = self.request(batch, method, settings or self.settings)
        results = assembly.explanations(self.classifier, batch, request, self.classifier.scorer.rank(request))
        return [self._filled_up(each, request.of(slice(row, row + 1))) for row, each in enumerate(results)]

    def _filled_up(self, result: Explanation, request: Request) -> Explanation:
        """If the candidates have too few photos of the winner to show, add its nearest other ones."""
        if not 0 < len(result.shown) < min(NEIGHBORS_SHOWN, self.gallery.classes.get(result.label, 0)):
            return result
        photos = self._allowed(self._photos_of(result.label))
        photos[[self.gallery.numbers[each.source] for each in result.shown]] = False
        if not photos.any():
            return result
        frame, missing = Frame(result.size, result.frame), NEIGHBORS_SHOWN - len(result.shown)
        return replace(result, non_voters=result.non_voters + self._best_among(photos, missing, request, frame, result))

    def _best_among(
        self, photos: Tensor, count: int, request: Request, frame: Frame, result: Explanation
    ) -> tuple[Neighbor, ...]:
        """Score the nearest `count` of some photos just as the result's candidates were, and return the best few."""
        index, share = self.gallery.index, result.settings.whole_photo
        ranking = self._rank(request, min(count, int(photos.sum())), photos)
        ranked, neighbors = {each.source: each for each in result.candidates}, []
        for at in ranking.best_first(share)[:NEIGHBORS_SHOWN]:
            source, label = index.sources[ranking.candidates[at]], index.labels[ranking.candidates[at]]
            match = assembly.match(self.classifier.scorer, frame, ranking, at, share)
            neighbors.append(assembly.neighbor(ranked.get(source, Candidate(source, label, None, None)), match))
        return tuple(neighbors)

    @_on_one_edition
    def _explain_photos(self, photos: Sequence[Photo], method: str, settings: Settings | None) -> list[Explanation]:
        return self._explain(self.encode(photos, [method]), method, settings) if photos else []

    def _batch_of(self, photo: PhotoLike | Query, method: str, focus: ArrayLike | None = None) -> Batch:
        if not isinstance(photo, Query):
            batch = self.encode([photo], [method])
        elif photo.fingerprint == self.gallery.fingerprint:
            batch = Batch.of(photo, self.gallery.device)
        else:
            raise CorrDemoError("This query was embedded by other networks than the gallery's; embed the photo again")
        return batch.focused(focus, method_named(method), self.classifier)

    def _photos_of(self, label: str) -> Tensor:
        return self.gallery.class_numbers == list(self.gallery.classes).index(label)

    def _allowed(self, photos: Tensor) -> Tensor:
        return photos if self._among is None else photos & self._among

    def _rank(self, request: Request, count: int, among: Tensor) -> Ranking:
        settings = request.settings.replace(n=count, k=1)
        return self.classifier.scorer.rank(replace(request, settings=settings, among=among))[0]
