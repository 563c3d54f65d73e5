"""Top-1 accuracy of a gallery on labelled test photos."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.sources import list_photos, readable_photos, spread_sample
from corr_demo.methods import METHODS, methods_named
from corr_demo.recipes import Settings


def evaluate(
    source: str | os.PathLike[str],
    gallery: str | os.PathLike[str] | Explainer | None = None,
    *,
    method: str | Sequence[str] = METHODS,
    limit: int | None = None,
    settings: Settings | None = None,
) -> dict[str, Any]:
    """Classify a folder of class folders, or CUB's test split, by each method: a list, or "knn,emd".

    Returns {"methods": {"emd": {"top1": percent, "n": photos}}, ...}. Unreadable photos are named and skipped.
    """
    methods = methods_named(method)
    photos = spread_sample(list_photos(Path(source).expanduser(), "test"), limit)
    explainer = gallery if isinstance(gallery, Explainer) else Explainer.load(gallery)
    if unknown := sorted({photo.label for photo in photos} - explainer.gallery.classes.keys()):
        raise CorrDemoError(
            f"The gallery does not know {len(unknown)} of the classes in {source}, such as {unknown[0]!r}"
        )

    right: Counter[str] = Counter()
    n = 0
    for labelled, photo in readable_photos(photos, "Evaluating"):
        query = explainer.embed(photo, methods=methods)
        right.update(
            each for each in methods if explainer.explain(query, each, settings=settings).label == labelled.label
        )
        n += 1
    if not n:
        raise CorrDemoError(f"No readable photos in {source}")
    return {
        "methods": {each: {"top1": round(100 * right[each] / n, 2), "n": n} for each in methods},
        "skipped": len(photos) - n,
        "recipe": explainer.gallery.manifest.recipe.name,
        "matcher": explainer.gallery.manifest.matcher_name if "chm" in methods else None,
        "settings": asdict(settings or explainer.settings),
    }
