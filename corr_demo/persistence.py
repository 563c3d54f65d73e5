"""A classifier as the files of a gallery's folder, and back."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from corr_demo.classify.assessment import ClassAccuracy
from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.familiarity.likeness import least_familiar_cosine
from corr_demo.classify.groups import DuplicateGroups
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.settings import Settings
from corr_demo.common.digests import to_json
from corr_demo.errors import CorrDemoError, DamagedGalleryError, first_line
from corr_demo.gallery.checksums import UNREADABLE
from corr_demo.gallery.disk import REPAIR, DiskGallery
from corr_demo.gallery.format import MANIFEST, Manifest, RecipeRecord
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.models.encoding import Encoding
from corr_demo.models.matching.weights import serialise_matcher
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import RECIPES

_TENSORS = ("scorer", "linear", "checks")  # the fields of `Fitted` that have files of their own


def load_classifier(folder: Path, runtime: Runtime) -> Classifier:
    """Open a gallery of any released format. No network is loaded yet."""
    if not (folder / MANIFEST).is_file():
        raise CorrDemoError(f"{folder} is not a gallery: it has no {MANIFEST}. Make one with `corr-demo build`")
    while True:
        edition = (folder / MANIFEST).read_bytes()
        try:
            manifest = Manifest.read(folder)
            recipe = _recipe_of(manifest.recipe, folder)
            gallery = DiskGallery(folder, manifest, recipe.encoder, runtime)
            return Classifier(recipe, gallery, read_fitted(gallery, manifest.fitted))
        except (*UNREADABLE, AttributeError, TypeError) as error:
            if (folder / MANIFEST).read_bytes() == edition:  # or else a build has just replaced it
                cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
                raise DamagedGalleryError(f"The gallery {folder} is damaged: {cause}. {REPAIR}") from error


def store_classifier(classifier: Classifier, shards: list[str], writer: GalleryWriter, *, compress: bool) -> Manifest:
    """Write all of it but the `shards`, which are there already. Nothing counts until the manifest is committed."""
    gallery, fitted, linear = classifier.gallery, classifier.fitted, classifier.linear
    encoder, searched = gallery.encoder, {"embeddings": gallery.embeddings}
    if classifier.scorer.vectors is not gallery.embeddings:
        searched["metric"] = classifier.scorer.vectors
    return Manifest(
        recipe=_record_of(classifier.recipe),
        fingerprint=writer.fingerprint,
        backbone_sha256=encoder.backbone_sha256,
        matcher_name=encoder.matcher.name,
        matcher_backbone_sha256=encoder.matcher.backbone_sha256,
        matcher=writer.add("matcher", serialise_matcher(encoder.matcher)),
        index=writer.add("index", gallery.index.serialise()),
        fitted=store_values(fitted, writer),
        metric=writer.add("metric", save(fitted.scorer)) if fitted.scorer else None,
        familiarity=writer.add("familiarity", save(fitted.checks)) if fitted.checks else None,
        credits=writer.add("credits", gallery.credits.encode()) if gallery.credits else None,
        shards=shards,
        searches={name: writer.add_search(vectors) for name, vectors in searched.items() if compress},
        patches=writer.patches,
        linear=None if linear.is_networks_own else writer.add("linear", save({"matrix": linear.matrix})),
        backbone=writer.add("backbone", encoder.weights) if encoder.weights else None,
    )


def store_values(fitted: Fitted, writer: GalleryWriter) -> str:
    """Write the fitted values that are not tensors, and return the file's name."""
    values = {name: value for name, value in vars(fitted).items() if name not in _TENSORS}
    return writer.add("fitted", to_json(values | {"settings": asdict(fitted.settings)}))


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
    stored: dict[str, Any] = json.loads(gallery.path("fitted", name).read_bytes())
    if manifest.version == 1:  # it held only some settings, and the rest follows from the shards
        least = least_familiar_cosine(gallery.embeddings, DuplicateGroups.find(gallery, shots=False))
        return Fitted(Settings(**manifest.recipe.settings | stored), {"cosine": least})
    return Fitted(
        Settings(**stored["settings"]),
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
    )
