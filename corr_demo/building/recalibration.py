"""Recalibrating a gallery's confidence and familiarity on a few labelled photos from new conditions."""

import os
from collections.abc import Iterator, Sequence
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
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.photos import LabelledPhoto, content_hashes, readable_batches, spread_sample
from corr_demo.datasets.sources import SourceLike, list_photos, name_of
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import on_disk
from corr_demo.gallery.format import MANIFEST, VERSION, Manifest
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.persistence import store_values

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

    The photos are not added to the gallery. The result lasts until a build changes the gallery.

    Args:
        source: At least 20 labelled photos, in any form that `evaluate` takes.
        gallery: The gallery's folder, which is changed in place.
        device: A torch device, such as "cpu". The default is CUDA where there is a GPU.

    Returns:
        The photos' accuracy, mean confidence and share of unfamiliar ones, before and after.
    """
    if not ((folder := Path(gallery).expanduser()) / MANIFEST).is_file():
        raise CorrDemoError(f"Only a gallery in a local folder can be recalibrated, and {gallery} is not one")
    explainer = Explainer.load(folder, device)
    old, manifest = explainer.classifier, on_disk(explainer.gallery).manifest
    if manifest.version < VERSION:
        raise CorrDemoError(f"{folder} was built by an earlier release; build it again, and then recalibrate it")
    photos = _known_photos(source, explainer)
    distinct = list({content: photo for photo, content in content_hashes(photos)}.values())
    seen = list(_ranked(distinct, explainer))
    if len(new := [each for each in seen if each]) < _FEWEST_PHOTOS:
        raise CorrDemoError(
            f"Recalibrating needs {_FEWEST_PHOTOS} different, readable photos that are not in the gallery, "
            f"and {name_of(source)} has {len(new)}"
        )
    ranked, each_photos = zip(*new, strict=True)
    measures = {name: torch.stack([each[name] for each in each_photos]) for name in each_photos[0]}
    fitted = recalibrated(old, ranked, measures)
    try:
        with GalleryWriter(folder, manifest.fingerprint, patches=manifest.patches) as writer:
            if Manifest.read(folder) != manifest:
                raise CorrDemoError(f"{folder} was built again meanwhile; run the same command once more")
            writer.commit(replace(manifest, fitted=store_values(fitted, writer), recalibrated=len(new)))
    except OSError as error:
        raise CorrDemoError(f"Cannot write to {folder}: {first_line(error)}. The gallery is as it was") from error
    before, after = (_outlook(each, ranked, measures) for each in (old, Classifier(old.recipe, old.gallery, fitted)))
    return Recalibration(folder, len(new), len(photos) - len(distinct) + seen.count(None), before, after)


def _known_photos(source: SourceLike, explainer: Explainer) -> list[LabelledPhoto]:
    photos = list_photos(source, "test", explainer.classes)
    known = labels_among(labels := {photo.label for photo in photos}, explainer.classes)
    if unknown := sorted(labels - known.keys()):
        raise CorrDemoError(f"The gallery has no class {unknown[0]!r}, which {name_of(source)} has; leave it out")
    return [replace(photo, label=known[photo.label]) for photo in spread_sample(photos, _MOST_PHOTOS)]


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
