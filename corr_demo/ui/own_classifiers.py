"""Visitors' own classifiers. A browser sends its classes with each request, so the server only has caches."""

import io
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from pydantic import BaseModel, Field

from corr_demo.classify.updating import carried_over, first_fit
from corr_demo.editing import operations
from corr_demo.editing.additions import Additions, NewPhoto
from corr_demo.editing.naming import classes_for
from corr_demo.editing.saving import Stored, save_copy
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.shards import Shard
from corr_demo.ui.showing import Showing, Showings
from corr_demo.ui.uploads import ChosenPhoto, addition_of
from corr_demo.ui.visit import Visit
from corr_demo.ui.workers import FITTING, RANKING

MOST_CLASSES, MOST_PHOTOS = 10, 50
MOST_IN_A_DOWNLOAD = 200  # of the gallery's photos
_VISITORS = 20  # so many can teach at once before any work has to be done again
_KEPT_ON_TOP = 4  # each has a copy of the gallery's vectors, and is quickly made again


class Lesson(BaseModel, frozen=True):
    name: str
    photos: tuple[ChosenPhoto, ...] = Field(max_length=MOST_PHOTOS)


class Lessons(BaseModel, frozen=True):
    classes: tuple[Lesson, ...] = Field(max_length=MOST_CLASSES)
    on_top: bool = False  # of the gallery

    def photos(self) -> Iterator[ChosenPhoto]:
        if sum(len(each.photos) for each in self.classes) > MOST_PHOTOS:
            raise CorrDemoError(f"Your classifier may have up to {MOST_PHOTOS} photos.")
        return chain.from_iterable(each.photos for each in self.classes)

    def labels(self, showing: Showing) -> list[str]:
        """Return each photo's label, or raise with what the visitor still has to do."""
        used = [each for each in self.classes if each.photos]
        if any(not each.name.strip() for each in used):
            raise CorrDemoError("Name each class that has photos.")
        names = classes_for((each.name for each in used), showing.gallery.classes if self.on_top else ())
        if self.on_top and not names:
            raise CorrDemoError("Give a class a name and some photos.")
        if not self.on_top and len(set(names)) < 2:
            raise CorrDemoError("Give at least 2 classes a name and some photos.")
        return [name for name, each in zip(names, used, strict=True) for _ in each.photos]


class OwnClassifiers:
    """None of this changes the owner's gallery, or can be reached without the uploads that it was made of."""

    def __init__(self, showings: Showings) -> None:
        self._showings = showings
        self._shards = lru_cache(_VISITORS * MOST_PHOTOS)(self._encode)
        self._from_nothing = lru_cache(_VISITORS)(self._fit)
        self._on_top = lru_cache(_KEPT_ON_TOP)(self._add)
        self.visit_of = lru_cache(_KEPT_ON_TOP)(self._visit)  # a visit keeps its classifier alive

    def shard_of(self, photo: ChosenPhoto) -> Shard:
        return self._shards(photo, self._showings.explainer.gallery.fingerprint)

    def explainer_for(self, lessons: Lessons, showing: Showing) -> Explainer:
        if lessons.on_top:
            return self._on_top(lessons, showing)
        return self._from_nothing(lessons, showing.gallery.fingerprint)

    def zipped(self, lessons: Lessons, showing: Showing) -> bytes:
        """Return the classifier as a gallery in a zip. It has the owner's photos only if those are few."""
        if showing.gallery.encoder.weights:
            raise CorrDemoError("This page runs on its owner's own weights, so there is no download.")
        if lessons.on_top and len(showing.gallery) > MOST_IN_A_DOWNLOAD:
            lessons = lessons.model_copy(update={"on_top": False})
        return FITTING(_zipped, self.explainer_for(lessons, showing))

    def _visit(self, lessons: Lessons, showing: Showing, photo: ChosenPhoto) -> Visit:
        explainer = self.explainer_for(lessons, showing)
        if photo.upload:
            return Visit(explainer, self._showings.query_of(photo))
        return showing.examples.visit_with(explainer, photo.example, has_gallery=lessons.on_top)

    def _encode(self, photo: ChosenPhoto, _fingerprint: str) -> Shard:
        return addition_of(photo, "", (), self._showings.explainer.gallery).shards[0]

    def additions(self, lessons: Lessons, showing: Showing) -> Additions:
        """Return the visitor's photos with their labels, or raise with what keeps them from making a classifier."""
        photos = list(lessons.photos())
        new = [NewPhoto(photo.file_name, label) for photo, label in zip(photos, lessons.labels(showing), strict=True)]
        additions = Additions(new, list(map(self.shard_of, photos)), showing.gallery.fingerprint)
        additions.check_copies(additions.labels)
        return additions

    def _fit(self, lessons: Lessons, _fingerprint: str) -> Explainer:
        showing = self._showings.latest()
        gallery = operations.gallery_of(self.additions(lessons, showing), showing.gallery.encoder)
        return Explainer(FITTING(first_fit, showing.explainer.recipe, gallery))

    def _add(self, lessons: Lessons, showing: Showing) -> Explainer:
        gallery = operations.add(showing.gallery, self.additions(lessons, showing), edit_id="")
        return Explainer(RANKING(carried_over, showing.explainer.classifier, gallery))


def _zipped(explainer: Explainer) -> bytes:
    with TemporaryDirectory(prefix="corr-demo-") as folder, ZipFile(stream := io.BytesIO(), "w") as archive:
        save_copy(explainer.classifier, Stored(), Path(folder))
        for path in sorted(Path(folder).rglob("*.*")):
            archive.write(path, path.relative_to(folder))
    return stream.getvalue()
