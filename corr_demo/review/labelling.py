"""Labelling a pile: what to ask a person next, and what becomes of the answer.

An answer is an edit of the gallery, and a photo counts as labelled if the gallery has it. So nothing else is stored,
and a later run goes on where this one stopped.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from threading import Lock
from typing import NamedTuple

import torch
from torch import Tensor

from corr_demo.classify.active_learning import look_alikes, main_axes, worth_asking
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.metric import affine
from corr_demo.classify.updating import first_fit
from corr_demo.common.numbering import even_sample, grouped
from corr_demo.common.outputs import check_output
from corr_demo.datasets.columns import BY_A_PERSON, BY_THE_MODEL, LABELLED_BY
from corr_demo.datasets.names import as_shown
from corr_demo.datasets.spreadsheets import write_csv
from corr_demo.editing import operations
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.format import MANIFEST
from corr_demo.gallery.writer import check_destination
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import DEFAULT_RECIPE
from corr_demo.results import Explanation
from corr_demo.review.pile import Guess, Pile, list_pile

_FEATURES = "features"
_SAMPLE = 1500  # so many photos of a pile, and of a gallery, are looked at for one question
_ESTIMATED_ON, _SEARCHED_FOR_STRANGERS = 300, 600
_GUESSES, _PHOTOS_A_GUESS = 3, 10
_GROUP_PHOTOS, _SMALLEST_GROUP = 8, 3
_SURE, _SCREENFUL = 0.8, 24


class Group(NamedTuple):
    """Photos that are shown together, to be given one label."""

    photos: list[int]
    size: int  # with those that are not shown
    label: str = ""


class Labelling:
    """A pile, and the gallery that its labelled photos go into. Until two classes are named, there may be none."""

    def __init__(self, pile: Pile, explainer: Explainer | None, recipe: Recipe, folder: Path | None = None) -> None:
        """`folder` is where the gallery is saved. Without one, it stays in memory."""
        self.pile, self.explainer, self._recipe, self._folder = pile, explainer, recipe, folder
        self._starting = Lock()
        embeddings = pile.store.embeddings(range(min(len(pile), _SAMPLE)))
        if explainer:
            embeddings = torch.cat([embeddings, explainer.gallery.embeddings[_sample_of(explainer)]])
        self._axes = main_axes(embeddings)

    @classmethod
    def open(cls, photos: Path, gallery: Path, out: Path) -> "Labelling":
        """Embed a folder's photos, for a gallery that may be yet to come. Their features are kept in `out`."""
        listed, explainer = list_pile(photos), None
        if (gallery / MANIFEST).exists() or check_destination(gallery):
            explainer = Explainer.load(gallery)
            explainer.editor.keep_saved()
        if out.resolve().is_relative_to(gallery.resolve()) or out.resolve() == photos.resolve():
            raise CorrDemoError("--out has to be a folder of its own, apart from the gallery's and the photos'")
        if out.is_file() or (any(out.glob("[!.]*")) and not (out / _FEATURES).is_dir()):
            raise CorrDemoError(f"{out} exists and holds something else; choose a new --out")
        recipe = explainer.recipe if explainer else DEFAULT_RECIPE
        encoder = explainer.gallery.encoder if explainer else recipe.encoder.make(Runtime.choose(None))
        pile = Pile(listed, encoder, out / _FEATURES, patches=not explainer or explainer.gallery.photos.has_patches)
        return cls(pile, explainer, recipe, gallery)

    def labels(self) -> dict[int, str]:
        """Return the labels that people have given, by the photos' numbers."""
        if self.explainer is None:
            return {}
        known, labels = (gallery := self.explainer.gallery).by_content, gallery.index.labels
        return {photo: labels[known[key]] for photo, key in enumerate(self.pile.keys) if key in known}

    def left(self, passed_over: Collection[int] = ()) -> list[int]:
        done = {*self.labels(), *passed_over}
        return [photo for photo in range(len(self.pile)) if photo not in done]

    def record(self, labels: Mapping[int, str], edit_id: str) -> None:
        """Put photos into the gallery, under the labels that a person gave them."""
        additions = self.pile.additions(dict(labels))
        with self._starting:
            if self.explainer is None:
                gallery = operations.gallery_of(additions, self.pile.store.encoder)
                explainer = Explainer(first_fit(self._recipe, gallery))
                if self._folder:
                    explainer.save(self._folder)
                self.explainer = explainer
                return
        add = operations.once(partial(operations.add, additions=additions), edit_id)
        self.explainer.editor.apply(add, save=self._folder is not None)

    def next_photo(self, skipped: Collection[int] = ()) -> int | None:
        """Return the photo whose label would teach most, if any is left."""
        if not (left := self.left(skipped)[:_SAMPLE]):
            return None
        explainer = self._steady()
        gallery, known = explainer.gallery, _sample_of(explainer)
        labelled, classes = affine(gallery.embeddings[known], self._axes), gallery.class_numbers[known]
        return left[worth_asking(self._vectors(left), labelled, classes.to(gallery.device)).argmax()]

    def evidence(self, photo: int) -> tuple[Explanation, list[Explanation]]:
        """Return the answer for a photo, and what each of its likeliest classes would show if it were the only one."""
        explainer = self._steady()
        query = self.pile.batch([photo], describe=self._recipe.needs_matcher(["emd"])).to_query(self.pile.fingerprint)
        result = explainer.explain(query)
        others = sorted(
            result.probabilities.keys() - {result.label}, key=lambda each: (-result.probabilities[each], each)
        )
        alone = (explainer.only([label]) for label in others[: _GUESSES - 1])
        rivals = [
            each.explain(query, settings=each.settings.within(min(each.photos, _PHOTOS_A_GUESS))) for each in alone
        ]
        return result, [result, *rivals]

    def estimated_accuracy(self) -> float | None:
        """Estimate how many of the unlabelled photos the gallery would get right, as their mean confidence.

        Cross-validation would be far too low, since the labelled photos were chosen for being hard.
        """
        left = self.left()[:_ESTIMATED_ON]
        return fmean(each.confidence for each in self._guesses(left, "knn", judged=False)) if left else None

    def groups_to_name(self, count: int) -> list[Group]:
        """Sort the photos into groups of look-alikes."""
        return self._groups(self.left()[:_SAMPLE], count)

    def unfamiliar_groups(self, passed_over: Collection[int] = ()) -> list[Group]:
        """Find look-alikes that are unlike the gallery, and so may be of a new class."""
        left = self.left(passed_over)[:_SEARCHED_FOR_STRANGERS]
        strangers = [photo for photo, each in zip(left, self._guesses(left, "knn"), strict=True) if each.is_unfamiliar]
        groups = self._groups(strangers, min(max(len(strangers) // _GROUP_PHOTOS, 1), _GROUP_PHOTOS))
        return [each for each in groups if each.size >= _SMALLEST_GROUP]

    def sure_groups(self, passed_over: Collection[int] = ()) -> list[Group]:
        """Return a screenful of the surest answers, by class."""
        left = self.left(passed_over)[:_ESTIMATED_ON]
        roughly = dict(zip(left, self._guesses(left, "knn", judged=False), strict=True))
        # A class's confidence means little while most of its photos have come since the fit.
        sizes, edited = self._steady().gallery.classes, self._steady().classifier.fitted.edited
        known = [photo for photo, each in roughly.items() if 2 * edited.get(each.label, 0) < sizes.get(each.label, 0)]
        best = sorted(known, key=lambda photo: -roughly[photo].confidence)[: 3 * _SCREENFUL // 2]
        guesses = dict(zip(best, self._guesses(best, "emd"), strict=True))
        sure = [photo for photo, each in guesses.items() if each.confidence >= _SURE and not each.is_unfamiliar]
        classes = grouped(sure[:_SCREENFUL], lambda photo: guesses[photo].label)
        return [Group(photos, len(photos), label) for label, photos in classes.items()]

    def finish(self, path: Path) -> tuple[int, int]:
        """Refit the gallery, and write every photo's label. Return how many people gave, and how many the model."""
        check_output(path, "labels")
        self._steady().refit()
        given = self.labels()
        left = self.left(given)
        guesses = dict(zip(left, self._guesses(left, "emd"), strict=True))

        def cells(photo: int) -> list[object]:
            if photo in given:
                return [given[photo], BY_A_PERSON, None, None]
            return [
                guesses[photo].label,
                BY_THE_MODEL,
                round(guesses[photo].confidence, 4),
                guesses[photo].is_unfamiliar,
            ]

        rows = [[_path_from(path.parent, str(file.path)), *cells(photo)] for file, photo in self.pile.files.items()]
        write_csv(path, "labels", ("path", "label", LABELLED_BY, "confidence", "unfamiliar"), rows)
        return (by_people := sum(photo in given for photo in self.pile.files.values())), len(rows) - by_people

    def _steady(self) -> Explainer:
        if self.explainer is None:
            raise CorrDemoError("There is no gallery yet; name photos of at least 2 classes first")
        if (explainer := self.explainer.as_it_is()).gallery.fingerprint != self.pile.fingerprint:
            raise CorrDemoError("The gallery has been built again with other networks; start `corr-demo label` again")
        return explainer

    def _vectors(self, photos: Sequence[int]) -> Tensor:
        return affine(self.pile.store.embeddings(photos), self._axes)

    def _groups(self, photos: list[int], count: int) -> list[Group]:
        groups = look_alikes(self._vectors(photos), count) if photos else []
        return [Group([photos[at] for at in some[:_GROUP_PHOTOS]], len(some)) for some in groups]

    def _guesses(self, photos: Sequence[int], method: str, *, judged: bool = True) -> Iterator[Guess]:
        return self.pile.guesses(self._steady().classifier, photos, method, judged=judged)


def _sample_of(explainer: Explainer) -> Tensor:
    return even_sample(explainer.gallery.class_numbers, _SAMPLE)


def _path_from(folder: Path, file: str) -> str:
    try:
        return as_shown(Path(os.path.relpath(file, folder)).as_posix())
    except ValueError:  # on Windows, it is on another drive
        return as_shown(str(Path(file).absolute()))
