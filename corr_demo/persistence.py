"""A classifier as the files of a gallery's folder, and back."""

import json
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from corr_demo.classify.assessment import ClassAccuracy
from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.familiarity.likeness import least_familiar_cosine
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import Settings, given
from corr_demo.classify.voting.majority import suitable_k
from corr_demo.classify.voting.weighted import KS
from corr_demo.common.digests import to_json
from corr_demo.errors import CorrDemoError, DamagedGalleryError, first_line, naming_gpu_faults
from corr_demo.gallery.checksums import UNREADABLE
from corr_demo.gallery.disk import REPAIR, DiskGallery
from corr_demo.gallery.edits import Edits, serialise_edits
from corr_demo.gallery.format import MANIFEST, Manifest, RecipeRecord, file_path, read_index
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Index
from corr_demo.gallery.vectors import can_compress
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.models.encoding import Encoding
from corr_demo.models.matching.weights import serialise_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import RECIPES

_TENSORS = ("scorer", "linear", "checks")  # the fields of `Fitted` that have files of their own
_IN_THE_MANIFEST = ("fixed", "unfitted", "edited")


def load_classifier(folder: Path, runtime: Runtime, loaded: Gallery | None = None) -> Classifier:
    """Open a gallery of any released format. It loads no network yet, and shares those of a `loaded` one if it can."""
    if not (folder / MANIFEST).is_file():
        raise CorrDemoError(f"{folder} is not a gallery: it has no {MANIFEST}. Make one with `corr-demo build`")
    while True:
        edition = (folder / MANIFEST).read_bytes()
        try:
            manifest = Manifest.read(folder)
            recipe = _recipe_of(manifest.recipe, folder)
            encoder = loaded.encoder if loaded and loaded.fingerprint == manifest.fingerprint else None
            with naming_gpu_faults():
                gallery = DiskGallery(folder, manifest, recipe.encoder, runtime, encoder)
                return Classifier(recipe, gallery, read_fitted(gallery, manifest.fitted))
        except (*UNREADABLE, AttributeError, TypeError) as error:
            if (folder / MANIFEST).read_bytes() == edition:  # or else a build has just replaced it
                cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
                raise DamagedGalleryError(f"The gallery {folder} is damaged: {cause}. {REPAIR}") from error


def store_classifier(
    classifier: Classifier,
    shards: list[str],
    writer: GalleryWriter,
    *,
    compress: bool,
    labels: tuple[Index, Edits] | None = None,
) -> Manifest:
    """Write all of it but the `shards`, which are there already. Nothing counts until the manifest is committed.

    `labels` replaces the gallery's own index and edits, if the photos have other rows in these shards.
    """
    gallery, encoder, fitted = classifier.gallery, classifier.gallery.encoder, classifier.with_linear().fitted
    return Manifest(
        recipe=_record_of(classifier.recipe),
        fingerprint=writer.fingerprint,
        backbone_sha256=encoder.backbone_sha256,
        matcher_name=encoder.matcher.name,
        matcher_backbone_sha256=encoder.matcher.backbone_sha256,
        matcher=writer.add("matcher", serialise_matcher(encoder.matcher)),
        credits=writer.add("credits", gallery.credits.encode()) if gallery.credits else None,
        shards=shards,
        searches=store_searches(classifier, writer) if compress else {},
        patches=writer.patches,
        backbone=writer.add("backbone", encoder.weights) if encoder.weights else None,
        **store_labels(*labels or (gallery.index, gallery.edits), fitted, writer),
    )


def store_labels(index: Index, edits: Edits, fitted: Fitted, writer: GalleryWriter) -> dict[str, Any]:
    """Write what an edit can change, and return those fields of the manifest."""
    return {
        "index": writer.add("index", index.serialise()),
        "edits": writer.add("edits", serialise_edits(edits)) if edits else None,
        "fitted": writer.add("fitted", serialise_values(fitted)),
        "metric": writer.add("metric", save(fitted.scorer)) if fitted.scorer else None,
        "familiarity": writer.add("familiarity", save(fitted.checks)) if fitted.checks else None,
        "linear": None if fitted.linear is None else writer.add("linear", save({"matrix": fitted.linear})),
        "unfitted": list(fitted.unfitted),
        "edited": fitted.edited,
    }


def store_searches(classifier: Classifier, writer: GalleryWriter) -> dict[str, str]:
    if not can_compress():
        print("On macOS a gallery gets no compressed index, so its search is exact", file=sys.stderr)
        return {}
    searched = {"embeddings": classifier.gallery.embeddings}
    if classifier.scorer.vectors is not classifier.gallery.embeddings:
        searched["metric"] = classifier.scorer.vectors
    return {name: writer.add_search(vectors) for name, vectors in searched.items()}


def serialise_values(fitted: Fitted) -> bytes:
    """Serialise the fitted values that are not tensors."""
    values = {name: value for name, value in vars(fitted).items() if name not in _TENSORS + _IN_THE_MANIFEST}
    return to_json(values | {"settings": asdict(fitted.settings)})


def _record_of(recipe: Recipe) -> RecipeRecord:
    config = recipe.encoder
    sizes, encoding = (config.kind.short_side, config.crop, config.grid), config.encoding
    unusual = None if encoding is None or encoding == Encoding() else asdict(encoding)
    return RecipeRecord(recipe.name, config.backbone, *sizes, asdict(recipe.settings), unusual)


def _recipe_of(record: RecipeRecord, folder: Path) -> Recipe:
    if record.name not in RECIPES:
        raise CorrDemoError(f"{folder} has the recipe {record.name!r}, and this release has only {', '.join(RECIPES)}")
    recipe = RECIPES[record.name].with_backbone(str(record.backbone)).with_fixed(record.encoding or {})
    if replace(_record_of(recipe), settings=record.settings) != record:
        raise ValueError(f"its sizes are not those of the {recipe.name} recipe")
    return recipe


def read_fitted(gallery: DiskGallery, name: str) -> Fitted:
    """Read the fitted values from the file of that name, and the tensors that go with them."""
    manifest = gallery.manifest
    fixed = tuple(given(k=asked_k(gallery.folder, manifest), whole_photo=manifest.asked.get("whole_photo")))
    stored: dict[str, Any] = json.loads(gallery.path("fitted", name).read_bytes())
    if manifest.version == 1:  # it held only some settings, and the rest follows from the shards
        least = least_familiar_cosine(gallery.embeddings, DuplicateGroups.find(gallery, shots=False))
        return Fitted(Settings(**manifest.recipe.settings | stored), {"cosine": least}, fixed=fixed)
    return Fitted(
        Settings(**stored["settings"]).within(len(gallery)),
        stored.get("limits") or {"cosine": float(stored["least_familiar_cosine"])},
        stored["votes"],
        int(stored.get("held_out", 0)),
        int(stored.get("right", 0)),
        scorer=load_file(gallery.path("metric", manifest.metric)) if manifest.metric else {},
        linear=load_file(gallery.path("linear", manifest.linear))["matrix"] if manifest.linear else None,
        checks=load_file(gallery.path("familiarity", manifest.familiarity)) if manifest.familiarity else {},
        interval=(interval[0], interval[1]) if (interval := stored.get("interval")) else None,
        classes=list(map(ClassAccuracy._make, stored.get("classes", ()))),
        allows_for_none=stored.get("allows_for_none", False),
        usual_familiarity=stored.get("usual_familiarity", {}),
        fixed=fixed,
        unfitted=manifest.unfitted,
        edited=manifest.edited,
    )


def asked_k(folder: Path, manifest: Manifest) -> int | None:
    """Return the k that the owner asked for, or None if the build chose it.

    Formats 1 to 4 do not record this, so there a k counts as the owner's if no build would have chosen it.
    """
    if manifest.version > 4:
        return manifest.k
    with suppress(OSError, LookupError, TypeError, ValueError):
        fitted = json.loads(file_path(folder, "fitted", manifest.fitted).read_bytes())
        k, labels = fitted.get("settings", fitted)["k"], read_index(folder, manifest.index).labels
        if manifest.metric:  # a small gallery's k is cut down to the photos that a fold leaves
            return None if k in KS or len(labels) // 2 <= k < max(KS) else k
        usual = manifest.recipe.settings["k"]
        return None if k in (usual, min(suitable_k(labels, usual), len(labels))) else k
    return None
