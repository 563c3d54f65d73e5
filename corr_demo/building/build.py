"""Building a gallery: every photo goes through the networks here, so that no query has to."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from corr_demo.building.choices import Choices, settle_choices
from corr_demo.building.corrections import Corrections
from corr_demo.building.incremental import ShardUpdate, update_shards
from corr_demo.building.losses import Losses
from corr_demo.building.repeats import BuildInputs
from corr_demo.building.suiting import Suited, encoder_of_leftovers, suit
from corr_demo.classify.assessment import ClassAccuracy, classes_needing_photos, weakest_classes
from corr_demo.classify.classifier import Classifier
from corr_demo.classify.fit import fit
from corr_demo.classify.settings import given
from corr_demo.common.hub import is_address
from corr_demo.datasets.indexing import index_of
from corr_demo.datasets.photos import LabelledPhoto, content_hashes
from corr_demo.datasets.sources import Source, SourceLike
from corr_demo.errors import CorrDemoError, first_line, naming_gpu_faults
from corr_demo.gallery.format import Manifest, load_shard
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import SMALL_GALLERY
from corr_demo.gallery.writer import FinishedShard, GalleryWriter, check_destination
from corr_demo.models.encoders import Encoder
from corr_demo.models.encoding import Encoding
from corr_demo.models.matching.weights import read_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.persistence import load_classifier, store_classifier


@dataclass(frozen=True)
class BuildSummary:
    """What was built. It stands for the gallery's path, so `Explainer.load` takes it."""

    folder: Path
    photos: int
    classes: int
    skipped: int  # photos that could not be read
    n: int  # the candidates that a query re-ranks
    k: int  # and how many of them vote
    labels: tuple[str, ...]  # the classes' names
    embedded: int  # photos that no earlier build had
    removed: int  # photos that the gallery had, and the source has not
    kept_unread: int  # photos that can no longer be read, and stay as they were
    held_out: int  # photos that were cross-validated
    accuracy: float | None  # in percent, by EMD on those held out
    unchecked_classes: tuple[str, ...]  # those with one photo or group, which cannot be held out
    compressed: bool  # whether it is searched through a compressed index
    patches: bool  # whether it stores patch features
    encoding: Encoding | None  # how its photos go through the network; None for a recipe that has no choice
    whole_photo: float  # the whole photo's share of a score
    tried: bool  # whether this build tried other encodings
    fixed: tuple[str, ...]  # which of frame, layers, resolution and whole_photo the owner has fixed
    repeated_shots: int  # photos that were found to be copies or repeated shots; 0 where groups were given
    shot_groups: int  # and the groups that they make
    accuracy_interval: tuple[float, float] | None  # the accuracy's 95% interval
    weakest_classes: tuple[ClassAccuracy, ...]  # each with its `label`, and how many were `right` of those `held_out`
    classes_needing_photos: tuple[str, ...]  # the one with the fewest specimens first

    def __fspath__(self) -> str:
        return str(self.folder)


def build_gallery(
    source: SourceLike,
    out: str | os.PathLike[str],
    *,
    recipe: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    matcher: str | os.PathLike[str] | None = None,
    k: int | Literal["auto"] | None = None,
    frame: str | None = None,
    resolution: int | Literal["auto"] | None = None,
    layers: str | None = None,
    whole_photo: float | Literal["auto"] | None = None,
    compress: bool | None = None,
    patches: bool | None = None,
    allow_removal: bool | Callable[[str], bool] = False,
    device: str | None = None,
) -> BuildSummary:
    """Build a gallery from labelled photos, or bring an existing one up to date.

    Unreadable photos are named and skipped. A gallery that is already in `out` keeps every option that is left out,
    its edits, and any photo that has become unreadable.

    Args:
        source: Class folders, an archive, a table of labels, "hf://owner/name" or "cub". It may also be an iterable
            of (photo, label) or (photo, label, group), or a DataFrame with such columns.
        out: The gallery's folder.
        recipe: "dino-small", which is the default, "dino-base" or "paper".
        backbone: A timm model's name or the iNaturalist checkpoint, in place of the recipe's backbone.
        matcher: A published CHM checkpoint, a file from `train-matcher`, or "bundled".
        k: How many candidates vote, or "auto" to let the build choose.
        frame: "subject" to crop each photo to its subject, or "whole". The build chooses this and the next three on
            held-out photos, and a rebuild keeps them until much has changed. "auto" chooses afresh.
        resolution: The side of the network's input in pixels: 224, 336 or 448.
        layers: "last" for the network's last block, or "mixed" to add earlier ones.
        whole_photo: The share of a score, from 0 to 1, that is the cosine of the whole photos.
        compress: Whether to search through a compressed index. By default only a large gallery does.
        patches: Whether to store patch features. If not, they are computed when a query needs them.
        allow_removal: Whether the gallery may lose a class or more than a few photos. It may be a function, which
            is told in words what would go, and returns whether it may.
        device: "cpu", "cuda", "cuda:1" or "mps". The default is CUDA if there is a GPU that works.

    Returns:
        A summary with the gallery's size and its cross-validated accuracy.
    """
    if is_address(os.fspath(out)):
        raise CorrDemoError("A gallery is built in a local folder, which `corr-demo publish` can then upload")
    out = Path(out).expanduser()
    try:
        previous = check_destination(out)
        choosable = {"frame": frame, "resolution": resolution, "layers": layers, "whole_photo": whole_photo}
        options = {"recipe": recipe, "backbone": backbone, "matcher": matcher, "k": k, "compress": compress}
        choices = settle_choices(out, previous, patches=patches, **options, **choosable)  # type: ignore[arg-type]
        k, listed = choices.k, Source(source, "train")
        credits = listed.credits()
        choices.recipe.settings_for([photo.label for photo in listed.photos], k)  # so that it fails before the wait
        weights = memoryview(choices.weights) if choices.weights else None
        encoder = choices.recipe.encoder.make(Runtime.choose(device), read_matcher(choices.matcher), weights)
        fingerprint = encoder.fingerprint()

        print(f"{listed.summary()}\nDevice: {encoder.runtime}", file=sys.stderr)
        with naming_gpu_faults(), GalleryWriter(out, fingerprint, patches=choices.patches) as writer:
            confirm = allow_removal if callable(allow_removal) else lambda _: allow_removal
            latest = check_destination(out)  # read again, now that nothing else can change it
            losses, corrections = Losses(out, latest, confirm), Corrections(out, latest, confirm)
            if losses.held and not previous:
                encoder = encoder_of_leftovers(choices, encoder, writer)
            finished = list(writer.finished_shards(first=latest.shards if latest else ()))
            if losses.held and not (previous or finished or recipe):
                raise CorrDemoError(
                    f"{out} has no readable manifest, and was not built with the default options; pass its --recipe "
                    "and any others again"
                )
            suited, encoder, (shards, rows, embedded, skipped) = _update(
                listed.photos, choices, finished, losses, corrections, encoder, writer
            )
            labels, share = [photo.label for photo in rows], choices.asked.get("whole_photo", suited.whole_photo)
            settings = suited.recipe.settings_for(labels, k, to_the_letter=recipe is not None)
            index = corrections.noted_in(index_of(rows), rows)
            opened = [load_shard(out, name, patches=writer.patches) for name in shards]
            gallery = Gallery(index, PhotoStore(opened, index.rows, encoder), credits, corrections.edits)
            inputs = BuildInputs(
                gallery, shards, suited.recipe, settings, k, choices.compress, choices.asked, suited.changes
            )
            if latest and not embedded and inputs.gave(latest, share, out):
                classifier, manifest = load_classifier(out, encoder.runtime, gallery), latest
            else:
                classifier = fit(
                    suited.recipe, gallery, settings.replace(whole_photo=share), given(k=k, whole_photo=share)
                )
                manifest = _keeping_recalibration(_stored(classifier, shards, choices, suited, writer), latest, out)
            writer.commit(manifest)
            inputs.remember(manifest, choices.asked.get("whole_photo", manifest.whole_photo))
    except OSError as error:
        raise CorrDemoError(
            f"Cannot build {out}: {first_line(error)} ({error.filename or out}). "
            "Nothing is lost, and the same command will go on from here"
        ) from error
    fitted = classifier.fitted
    repeated_shots, shot_groups = (0, 0) if index.groups else classifier.duplicates.sizes_of_shared()
    return BuildSummary(
        out,
        photos=len(rows),
        classes=len(gallery.classes),
        skipped=skipped,
        n=fitted.settings.n,
        k=fitted.settings.k,
        labels=tuple(gallery.classes),
        embedded=embedded,
        removed=losses.removed,
        kept_unread=losses.kept_unread,
        held_out=fitted.held_out,
        accuracy=fitted.accuracy,
        unchecked_classes=classifier.duplicates.unchecked(labels),
        compressed=bool(manifest.searches),
        patches=writer.patches,
        encoding=encoder.config.encoding,
        whole_photo=fitted.settings.whole_photo,
        tried=suited.was_chosen_now,
        fixed=tuple(choices.asked),
        repeated_shots=repeated_shots,
        shot_groups=shot_groups,
        accuracy_interval=fitted.interval,
        weakest_classes=(weakest := weakest_classes(fitted.classes)),
        classes_needing_photos=classes_needing_photos(labels, classifier.duplicates, weakest),
    )


def _stored(
    classifier: Classifier, shards: list[str], choices: Choices, suited: Suited, writer: GalleryWriter
) -> Manifest:
    """Write a fitted classifier, and return its manifest, which has the choices that a rebuild keeps."""
    settings = classifier.fitted.settings
    compress = len(classifier.gallery) > SMALL_GALLERY if choices.compress is None else choices.compress
    return replace(
        store_classifier(classifier, shards, writer, compress=compress),
        compress=choices.compress,
        k=None if choices.k is None else settings.k,
        asked=choices.asked,
        whole_photo=None if suited.changes is None else settings.whole_photo,
        changes=suited.changes,
    )


def _keeping_recalibration(manifest: Manifest, previous: Manifest | None, folder: Path) -> Manifest:
    """A recalibration holds only for the gallery that it was made on."""
    if previous is None or not previous.recalibrated:
        return manifest
    kept = replace(
        manifest, fitted=previous.fitted, fitted_by_build=manifest.fitted, recalibrated=previous.recalibrated
    )
    if kept == previous and not kept.changed_files(folder):
        return kept
    print("The gallery has changed, so its recalibration ends; run `corr-demo recalibrate` again", file=sys.stderr)
    return manifest


def _update(
    photos: Sequence[LabelledPhoto],
    choices: Choices,
    finished: Sequence[FinishedShard],
    losses: Losses,
    corrections: Corrections,
    encoder: Encoder,
    writer: GalleryWriter,
) -> tuple[Suited, Encoder, ShardUpdate]:
    embedded = {content for each in finished for content in each.intact}
    hashes = corrections.applied(losses.keep_unreadable(dict(content_hashes(photos)), embedded))
    losses.check(hashes)
    suited = suit(choices, encoder, hashes, losses)
    if suited.recipe.encoder != encoder.config:
        encoder = encoder.configured(suited.recipe.encoder)
        writer.fingerprint = encoder.fingerprint()
        finished = list(writer.finished_shards(first=()))
    update = update_shards(hashes, finished, suited.shards, encoder, writer)
    losses.check({photo: hashes[photo] for photo in update.rows})  # a drive can go while its photos are embedded
    return suited, encoder, update
