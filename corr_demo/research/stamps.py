"""Plants a stamp on one class's photos, and tests whether the boxes give it away."""

import random
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw

from corr_demo.building.build import build_gallery
from corr_demo.datasets.photos import LabelledPhoto, readable_photos, spread_sample
from corr_demo.datasets.sources import list_photos
from corr_demo.evaluation.figures import Figures, percent
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Box
from corr_demo.images.photos import Photo

_SIDE = 0.15  # of the photo's short side


def stamp_figures(source: Path, gallery: Path, limit: int | None) -> Figures:
    """Build a gallery whose first class is stamped. Then stamp other test photos, and see which answers change."""
    training = list_photos(source, "train")
    marked = min(photo.label for photo in training)
    with TemporaryDirectory() as folder:
        paths = _stamped_files([photo for photo in training if photo.label == marked], Path(folder))
        rows = [(paths.get(photo, photo.path), photo.label, photo.group) for photo in training]
        explainer = Explainer.load(build_gallery(rows, gallery))
    others = [photo for photo in list_photos(source, "test") if photo.label != marked]
    boxed = []
    for labelled, photo in readable_photos(spread_sample(others, limit), "Stamping"):
        image, place = stamped(photo, labelled.source)
        result = explainer.explain(Photo(image, photo.size))
        if result.label != explainer.explain(photo).label:
            boxed.append(any(_overlap(pair.query_box, place) for pair in result.neighbors[0].pairs))
    return {"changed": len(boxed), "boxed": percent(boxed)}


def stamped(photo: Photo, seed: str) -> tuple[Image.Image, Box]:
    """Return the photo with a round stamp at a random place, and the stamp's box in the original's pixels."""
    side, generator = _SIDE * min(photo.size), random.Random(seed)
    left, top = (generator.uniform(0, length - side) for length in photo.size)
    box, image = (left, top, left + side, top + side), photo.image.copy()
    left, top, right, bottom = photo.scaled(box)
    draw, radius = ImageDraw.Draw(image), (right - left) / 2
    draw.ellipse((left, top, right, bottom), "navy")
    draw.regular_polygon((left + radius, top + radius, max(0.7 * radius, 1)), 3, fill="white")
    return image, box


def _stamped_files(photos: Sequence[LabelledPhoto], folder: Path) -> dict[LabelledPhoto, Path]:
    paths = {}
    for number, (labelled, photo) in enumerate(readable_photos(photos, "Stamping")):
        paths[labelled] = folder / f"{number}.png"
        stamped(photo, labelled.source)[0].save(paths[labelled])
    return paths


def _overlap(first: Box, second: Box) -> bool:
    return all(min(first[axis + 2], second[axis + 2]) > max(first[axis], second[axis]) for axis in (0, 1))
