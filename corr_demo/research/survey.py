"""Builds and tests a gallery for each of several kinds of photo, to show how the method does on all of them."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from corr_demo.building.build import build_gallery
from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.datasets.photos import readable_photos, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.evaluate import evaluate
from corr_demo.evaluation.figures import Figures, percent
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Box
from corr_demo.images.photos import Photo, open_photo
from corr_demo.research.stamps import stamp_figures


def survey(
    sources: Sequence[Path], out: Path, methods: Sequence[str], *, limit: int | None, masks: Path | None, stamp: bool
) -> dict[str, Figures]:
    """Return each source's figures by its name. Its gallery and results stay in `out`, for a later run to reuse."""
    names = [source.resolve().name for source in sources]
    if len(set(names)) < len(names):
        raise CorrDemoError("Two of the sets have the same name, so they would share a gallery; run them apart")
    if masks and not masks.is_dir():
        raise CorrDemoError(f"No folder of masks at {masks}")
    rows = {}
    for name, source in zip(names, sources, strict=True):
        built = build_gallery(source, out / name / "gallery")
        explainer = Explainer.load(built)
        tested = evaluate(source, explainer, method=methods, limit=limit, out=out / name / "results")["methods"]
        row: Figures = {"Encoding": str(built.encoding), "Whole photo": f"{built.whole_photo:.2f}"}
        row |= {"Claimed": built.accuracy, "Tested": tested[methods[0]]["n"]}
        for method, figures in tested.items():
            for key, words in (("top1", ""), ("top1_boxes_alone", " by boxes"), ("same_part", " same part")):
                row[METHOD_NAMES[method] + words] = figures.get(key)
        if masks:
            touches = list(_touches(source, explainer, masks, limit))
            row["First box on mask"] = percent(each[0] for each in touches)
            row["Boxes on mask"] = percent(box for each in touches for box in each)
        if stamp:
            found = stamp_figures(source, out / name / "stamped", limit)
            row |= {"Changed by stamp": found["changed"], "Stamp boxed": found["boxed"]}
        rows[name] = row
    return rows


def as_table(rows: dict[str, Figures]) -> str:
    """Write the figures in Markdown, with a column for each set. Figures that no set has are left out."""

    def cell(value: object) -> str:
        return "" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)

    figures = [name for name in next(iter(rows.values())) if any(row[name] is not None for row in rows.values())]
    lines = [["", *rows], ["---"] * (len(rows) + 1)]
    lines += ([name, *(cell(row[name]) for row in rows.values())] for name in figures)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _touches(source: Path, explainer: Explainer, masks: Path, limit: int | None) -> Iterator[list[bool]]:
    """Yield for each test photo with a mask whether each of EMD's boxes touches what is white in that mask."""
    tested = spread_sample(list_photos(source, "test"), limit)
    paths = {photo: masks / PurePosixPath(photo.source).with_suffix(".png") for photo in tested}
    for labelled, photo in readable_photos([each for each in tested if paths[each].is_file()], "Masks"):
        mask = Photo(open_photo(paths[labelled]).image.convert("L"), photo.size)
        if _has_white(mask, (0, 0, *photo.size)):
            yield [_has_white(mask, pair.query_box) for pair in explainer.explain(photo).neighbors[0].pairs]


def _has_white(mask: Photo, box: Box) -> bool:
    left, top, right, bottom = mask.scaled(box)
    return bool((np.asarray(mask.image)[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] > 127).any())
