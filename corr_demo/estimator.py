"""The classifier as a scikit-learn estimator."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import batched, chain
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d
from tqdm import tqdm

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.fit import fit
from corr_demo.classify.methods import method_named
from corr_demo.classify.settings import given
from corr_demo.classify.trials import choose_encoding
from corr_demo.common.threads import in_parallel
from corr_demo.datasets.indexing import index_of
from corr_demo.datasets.objects import is_label, labelled_photos
from corr_demo.datasets.photos import LabelledPhoto, content_hashes
from corr_demo.errors import CorrDemoError, choose
from corr_demo.explainer import Explainer
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.shards import encode_shards, hashes_in
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.photos import Photo, PhotoLike, each_photo, open_photo, snapshot
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import RECIPES
from corr_demo.results import Explanation


class CorrClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Classifies photos by their nearest neighbours among the training photos, re-ranked by patch correspondences.

    Its gallery lives in memory. A photo is a path, bytes, an open file, a PIL image, a NumPy array or a tensor.
    A setting that is None is left to the recipe and the fit.

    Args:
        recipe: "dino-small", "dino-base" or "paper".
        method: "knn", "emd", "chm" or "linear".
        k: How many of the best candidates vote.
        n: How many of the nearest training photos are candidates, as far as there are so many.
        boxes: How many pairs of cells are scored.
        whole_photo: The share of a score, from 0 to 1, that is the cosine of the whole photos.
        frame: "subject" to crop each photo to its subject, or "whole".
        resolution: The side of the network's input in pixels: 224, 336 or 448.
        layers: "last" for the network's last block, or "mixed" to add earlier ones.
        device: "cpu", "cuda", "cuda:1" or "mps". The default is CUDA if there is a GPU that works.
        verbose: Whether fitting shows its progress.

    Attributes:
        classes_: The labels, sorted.
        explainer_: An `Explainer` over the training photos. Its labels are those of `classes_`, as text.
    """

    def __init__(
        self,
        recipe: str = "dino-small",
        method: str = "emd",
        *,
        k: int | None = None,
        n: int | None = None,
        boxes: int | None = None,
        whole_photo: float | None = None,
        frame: str | None = None,
        resolution: int | None = None,
        layers: str | None = None,
        device: str | None = None,
        verbose: bool = False,
    ) -> None:
        self.recipe, self.method, self.device, self.verbose = recipe, method, device, verbose
        self.k, self.n, self.boxes, self.whole_photo = k, n, boxes, whole_photo
        self.frame, self.resolution, self.layers = frame, resolution, layers

    def fit(self, photos: Iterable[PhotoLike], labels: ArrayLike, groups: ArrayLike | None = None) -> "CorrClassifier":
        """Run the networks over the photos, and learn from their labels.

        Args:
            photos: The training photos. One that cannot be read raises `CorrDemoError`.
            labels: A label for each photo, as text or a number.
            groups: A group for each photo, such as its specimen. A group is held out whole while calibrating.

        Returns:
            The estimator itself.
        """
        recipe, _ = choose("recipe", self.recipe, RECIPES), method_named(self.method)
        fixed = given(frame=self.frame, resolution=self.resolution, layers=self.layers)
        recipe, usual = recipe.with_fixed(fixed), recipe.settings
        n = max(usual.n, self.k or 0) if self.n is None else self.n
        k = min(usual.k, n) if self.k is None else self.k
        recipe = replace(recipe, settings=usual.replace(n=n, k=k, boxes=self.boxes, whole_photo=self.whole_photo))
        classes, labelled = _training_set(photos, labels, groups)
        settings = recipe.settings_for([photo.label for photo in labelled], self.k)
        if self.n is not None:
            settings = settings.replace(n=min(self.n, len(labelled)))

        recipe.check(settings, len(labelled))
        encoder = recipe.encoder.make(Runtime.choose(self.device))
        hashes, shards = dict(content_hashes(labelled)), []
        if trial := choose_encoding(recipe, encoder, hashes, fixed, quiet=not self.verbose):
            recipe, shards = recipe.with_encoding(trial.encoding), trial.shards
            encoder = encoder.configured(recipe.encoder)
        tried = {content for shard in shards for content in hashes_in(shard)}
        left = {content: photo for photo, content in hashes.items() if content not in tried}
        shards += encode_shards(encoder, self._decoded(left, encoder.runtime.batch_size))
        rows = {content: row for row, content in enumerate(chain.from_iterable(map(hashes_in, shards)))}
        index = index_of({photo: rows[content] for photo, content in hashes.items()})
        gallery = Gallery(index, PhotoStore(shards, index.rows, encoder))
        settled = given(k=self.k, whole_photo=self.whole_photo)
        fitted = fit(recipe, gallery, settings, settled, quiet=not self.verbose).fitted
        self.explainer_ = Explainer(Classifier(recipe, gallery, fitted))
        self._fitted_classes, self._state = classes, (recipe, index, shards, fitted)
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        """They follow the edits of `explainer_`. If a new label does not fit the others' type, they all become text."""
        fitted = self._fitted_classes
        labels = self.explainer_.classes if "explainer_" in vars(self) else set(self._state[1].labels)
        originals = dict(zip(map(str, fitted), fitted, strict=True))
        if originals.keys() == set(labels):
            return fitted
        values = [
            originals.get(each, int(each) if each.isdecimal() and fitted.dtype.kind in "iu" else each)
            for each in labels
        ]
        return np.unique(values) if list(map(str, values)) == list(labels) else np.unique(list(labels))

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @cached_property
    def explainer_(self) -> Explainer:
        """A pickle holds no networks, so they are loaded again when they are first needed."""
        check_is_fitted(self)
        recipe, index, shards, fitted = self._state
        store = PhotoStore(shards, index.rows, recipe.encoder.make(Runtime.choose(self.device)))
        return Explainer(Classifier(recipe, Gallery(index, store), fitted))

    def predict(self, photos: Iterable[PhotoLike]) -> NDArray[Any]:
        """Classify photos.

        Args:
            photos: The photos, or queries from `explainer_.embed`.

        Returns:
            One of `classes_` for each photo.
        """
        results = self._results(photos)
        places = {str(label): place for place, label in enumerate(self.classes_)}
        return self.classes_[[places[result.label] for result in results]]

    def predict_proba(self, photos: Iterable[PhotoLike]) -> NDArray[np.float64]:
        """Estimate the probability of each class.

        Args:
            photos: As for `predict`.

        Returns:
            A (photos, classes) array whose rows sum to 1. Its columns are in the order of `classes_`.
        """
        results, labels = self._results(photos), list(map(str, self.classes_))
        return np.reshape([[result.probabilities[label] for label in labels] for result in results], (-1, len(labels)))

    @torch.inference_mode()
    def transform(self, photos: Iterable[PhotoLike]) -> NDArray[np.float32]:
        """Compute the vectors by which nearest neighbours are searched.

        Args:
            photos: The photos.

        Returns:
            A (photos, dimensions) array of unit vectors. The dot product of two rows is their photos' kNN score.
        """
        explainer, scorer = self.explainer_, self.explainer_.classifier.scorer
        batches = batched(map(snapshot, _photos_in(photos)), scorer.encoder.runtime.batch_size)
        vectors = [scorer.embed(explainer.encode(some, ["knn"]).features.embeddings) for some in batches]
        return torch.cat([scorer.vectors[torch.arange(1)][:0], *vectors]).numpy(force=True)

    def _results(self, photos: Iterable[PhotoLike]) -> Iterator[Explanation]:
        # ImageNet's own linear layer would otherwise offer a class that is not among ours.
        return self.explainer_.only(self.explainer_.classes).explain_many(_photos_in(photos), self.method)

    def _decoded(self, photos: dict[str, LabelledPhoto], at_once: int) -> Iterator[tuple[str, Photo]]:
        for hashes in batched(tqdm(photos, "Embedding", unit="photo", disable=not self.verbose), at_once):
            yield from zip(hashes, in_parallel(open_photo, [photos[each].path for each in hashes]), strict=True)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if explainer := state.pop("explainer_", None):  # it may have been edited
            classifier = explainer.classifier
            index, shards = classifier.gallery.index, classifier.gallery.photos.shards
            state["_state"] = classifier.recipe, index, shards, classifier.fitted
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string, tags.transformer_tags.preserves_dtype = False, True, []
        return tags


def _photos_in(photos: Any) -> Iterable[Any]:
    """scikit-learn passes its samples as rows, so they may come as a table with one column."""
    if getattr(photos, "ndim", None) != 2:
        return each_photo(photos)
    if photos.shape[1] != 1:
        raise CorrDemoError(f"Photos come as a list, a stacked array or one column, not as {photos.shape[1]} columns")
    return np.asarray(photos)[:, 0]


def _training_set(photos: Any, labels: Any, groups: Any) -> tuple[NDArray[Any], list[LabelledPhoto]]:
    """Return the classes, and the photos in the order of their classes."""
    held = [snapshot(photo, f"photo {position}") for position, photo in enumerate(_photos_in(photos))]
    labels, groups = column_or_1d(labels), np.full(len(held), "") if groups is None else column_or_1d(groups)
    for name, values in (("labels", labels), ("groups", groups)):
        if len(values) != len(held):
            raise CorrDemoError(f"There are {len(held)} photos and {len(values)} {name}; give one for each photo")
    if missing := [at for at, label in enumerate(labels) if not isinstance(label, str) and not is_label(label)]:
        raise CorrDemoError(f"Photo {missing[0]} has no label; give it one, or leave it out")
    check_classification_targets(labels)
    classes, places = np.unique(labels, return_inverse=True)
    labelled = labelled_photos(zip(held, map(str, classes[places]), groups, strict=True))
    return classes, [labelled[position] for position in places.argsort(kind="stable")]
