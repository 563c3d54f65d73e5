"""Recalibrating a gallery's confidence and familiarity on a few labelled photos from new conditions."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.familiarity.judge import Measures, judged
from corr_demo.classify.fit import recalibrated
from corr_demo.classify.groups import least_copy_cosine
from corr_demo.classify.ranking import OutOfFold
from corr_demo.datasets.photos import LabelledPhoto, content_hashes, readable_batches
from corr_demo.datasets.sources import SourceLike, name_of
from corr_demo.datasets.truth import GroundTruth
from corr_demo.editing.saving import writing
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import on_disk
from corr_demo.gallery.format import MANIFEST, VERSION, Manifest
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.models.runtime import Runtime
from corr_demo.persistence import load_classifier, read_fitted, serialise_values

_FEWEST_PHOTOS, _MOST_PHOTOS = 20, 1000


class Outlook(NamedTuple):
    """What a gallery says of some photos, in percent."""

    accuracy: float
    confidence: float  # the mean
    unfamiliar: float


@dataclass(frozen=True)
class Recalibration:
    """How the gallery answered the given photos by EMD, before and after. It stands for the gallery's path."""

    folder: Path
    photos: int
    copies: int  # photos that were left out, as copies of each other or of the gallery's
    before: Outlook
    after: Outlook

    def __fspath__(self) -> str:
        return str(self.folder)


def recalibrate(source: SourceLike, gallery: str | os.PathLike[str], *, device: str | None = None) -> Recalibration:
    """Fit a gallery's confidence and its limits of familiarity to photos that were taken under new conditions.

    The photos are not added to the gallery. The result lasts until it is undone, or a build changes the gallery.

    Args:
        source: At least 20 labelled photos, in any form that `evaluate` takes.
        gallery: The gallery's folder, which is changed in place.
        device: "cpu", "cuda", "cuda:1" or "mps". The default is CUDA if there is a GPU that works.

    Returns:
        The photos' accuracy, mean confidence and share of unfamiliar ones, before and after.
    """
    explainer = Explainer.load(folder := _local_folder(gallery), device)
    old, manifest = explainer.classifier, on_disk(explainer.gallery).manifest
    if manifest.version < VERSION:
        raise CorrDemoError(f"{folder} was built by an earlier release; build it again, and then recalibrate it")
    truths = GroundTruth.of(source, explainer.gallery, limit=_MOST_PHOTOS).truths
    photos = [replace(photo, label=label) for photo, (label,) in truths.items()]
    distinct = list({content: photo for photo, content in content_hashes(photos)}.values())
    seen = list(_ranked(distinct, explainer))
    if len(new := [each for each in seen if each]) < _FEWEST_PHOTOS:
        raise CorrDemoError(
            f"Recalibrating needs {_FEWEST_PHOTOS} different, readable photos that are not in the gallery, "
            f"and {name_of(source)} has {len(new)}"
        )
    ranked, each_photos = zip(*new, strict=True)
    measures = {name: torch.stack([each[name] for each in each_photos]) for name in each_photos[0]}
    built = manifest.fitted_by_build or manifest.fitted  # an earlier recalibration is replaced, not added to
    as_built = Classifier(old.recipe, old.gallery, read_fitted(on_disk(old.gallery), built))
    fitted = recalibrated(as_built, ranked, measures)
    with _changing(folder, manifest) as writer:
        stored = writer.add("fitted", serialise_values(fitted))
        writer.commit(replace(manifest, fitted=stored, fitted_by_build=built, recalibrated=len(new)))
    before, after = (_outlook(each, ranked, measures) for each in (old, Classifier(old.recipe, old.gallery, fitted)))
    return Recalibration(folder, len(new), len(photos) - len(distinct) + seen.count(None), before, after)


def undo_recalibration(gallery: str | os.PathLike[str]) -> None:
    """Give a gallery back the confidence and the limits that its build fitted.

    Args:
        gallery: The gallery's folder, which is changed in place.
    """
    folder = _local_folder(gallery)
    manifest = on_disk(load_classifier(folder, Runtime.choose("cpu")).gallery).manifest
    if manifest.fitted_by_build is None:
        raise CorrDemoError(f"{folder} is not recalibrated, so there is nothing to undo")
    with _changing(folder, manifest) as writer:
        writer.commit(replace(manifest, fitted=manifest.fitted_by_build, fitted_by_build=None, recalibrated=None))


def _local_folder(gallery: str | os.PathLike[str]) -> Path:
    if not ((folder := Path(gallery).expanduser()) / MANIFEST).is_file():
        raise CorrDemoError(f"Only a gallery in a local folder can be recalibrated, and {gallery} is not one")
    return folder


@contextmanager
def _changing(folder: Path, manifest: Manifest) -> Iterator[GalleryWriter]:
    """Lock a gallery, which must still be as its `manifest` says."""
    with writing(folder, manifest.fingerprint, patches=manifest.patches) as writer:
        if Manifest.read(folder) != manifest:
            raise CorrDemoError(f"{folder} was changed meanwhile; run the same command once more")
        yield writer


@torch.inference_mode()
def _ranked(photos: Sequence[LabelledPhoto], explainer: Explainer) -> Iterator[tuple[OutOfFold, Measures] | None]:
    """Yield each readable photo's ranking and measures, or None if it is a copy of a gallery photo."""
    gallery, classifier = explainer.gallery, explainer.classifier
    least = least_copy_cosine(gallery.embeddings)
    of_its_class = {label: photo for photo, label in enumerate(gallery.index.labels)}  # the vote reads only its class
    for batch in readable_batches(photos, "Recalibrating", gallery.encoder.runtime.batch_size):
        request = explainer.request(explainer.encode([photo for _, photo in batch], ["emd"]), "emd", explainer.settings)
        rankings = classifier.scorer.rank(request)
        measures, _ = classifier.judge.measure(request.features, rankings)
        for row, ((labelled, _), ranking) in enumerate(zip(batch, rankings, strict=True)):
            own = {name: values[row] for name, values in measures.items()}
            ranked = OutOfFold(of_its_class[labelled.label], replace(ranking, matches=None))
            yield None if own["cosine"] >= least else (ranked, own)


def _outlook(classifier: Classifier, ranked: Sequence[OutOfFold], measures: Measures) -> Outlook:
    judgements, rows = judged(measures, classifier.fitted.limits), []
    for each, judgement in zip(ranked, judgements, strict=True):
        winner = classifier.vote(each.ranking, classifier.fitted.settings, judgement).votes[0]
        rows.append(
            (winner.label == classifier.gallery.index.labels[each.photo], winner.confidence, judgement.is_unfamiliar)
        )
    return Outlook(*(100 * fmean(column) for column in zip(*rows, strict=True)))
