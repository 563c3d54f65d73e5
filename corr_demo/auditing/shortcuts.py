"""Finds shortcuts: a mark, a border or a background that one class's answers lean on.

A suspect is found in the pixels. Unless it is certain, adding it to other classes' photos must draw their answers.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, cycle, islice
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from corr_demo.auditing.duplicates import ShownPhoto
from corr_demo.auditing.marks import find_mark, small_copy
from corr_demo.auditing.surroundings import Colours, find_surrounding, ring_colours, surrounded
from corr_demo.classify.groups import one_of_each_by_content
from corr_demo.classify.ranking import Request
from corr_demo.classify.voting.aggregator import Prediction
from corr_demo.common.numbering import members_by
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Box
from corr_demo.images.photos import Photo

_FEWEST_PHOTOS, _OWN_PHOTOS, _OTHER_PHOTOS = 4, 12, 40
_SEED_PHOTOS, _SEED_BOXES, _PHOTOS_TRIED, _PHOTOS_SHOWN = 3, 2, 8, 4
_MARK_MARGIN = 0.4  # of the part that matched, on each side
_LEAST_GAINS = {"mark": 0.02, "border": 0.1, "background": 0.1}  # in the class's mean probability


@dataclass(frozen=True)
class Shortcut:
    """Something that gives a class away, though it is probably no part of the subject."""

    kind: str  # "mark", "border" or "background"
    label: str
    found_in: int  # photos of the class, of those `searched`
    searched: int
    changed: int  # photos of other classes that got this label once it was added to them, of those `tried`
    tried: int
    gain: float  # what it added to the mean probability of this class, from 0 to 1
    photos: tuple[ShownPhoto, ...]  # some that have it
    altered: ShownPhoto  # the photo of another class that it swayed most, with it added


class _Suspect(NamedTuple):
    kind: str
    places: Mapping[int, Box | None]  # the photos that have it, each with a mark's box
    hosts: list[int]  # photos of other classes
    with_it: list[Image.Image]  # those photos, with it added
    without_it: list[Image.Image]  # and the same with as much of them covered, if it covers much
    is_certain: bool = False


@torch.inference_mode()
def find_shortcuts(explainer: Explainer) -> tuple[Shortcut, ...]:
    """Search a few separate photos of each class. The strongest shortcut comes first."""
    duplicates = explainer.classifier.duplicates
    separate = one_of_each_by_content(explainer.gallery.photos, duplicates.specimens)
    search = _Search(explainer)
    found: list[Shortcut] = []
    for places in tqdm(members_by(duplicates.classes[separate]), "Looking for shortcuts", unit="class", delay=1):
        own = separate[places[:_OWN_PHOTOS]].tolist()
        others = separate[duplicates.classes[separate] != duplicates.classes[own[0]]][:_OTHER_PHOTOS].tolist()
        if min(len(own), len(others)) >= _FEWEST_PHOTOS:
            found += islice(filter(None, (search.test(each, own) for each in search.suspects(own, others))), 1)
    return tuple(sorted(found, key=lambda each: -each.gain))


class _Search:
    def __init__(self, explainer: Explainer) -> None:
        self._explainer, self._gallery = explainer, explainer.gallery
        self._summary = lru_cache(_OWN_PHOTOS + 2 * _OTHER_PHOTOS)(self._summary_of)

    def suspects(self, own: list[int], others: list[int]) -> Iterator[_Suspect]:
        (own_copies, own_rings), (copies, rings) = (
            zip(*map(self._summary, each), strict=True) for each in (own, others)
        )
        hosts = others[:_PHOTOS_TRIED]
        if around := find_surrounding(np.stack(own_rings), np.stack(rings)):
            clean, places = list(map(self._image, hosts)), dict.fromkeys(compress(own, around.has_it))
            with_it, covered = (
                [surrounded(each, around.kind, colour) for each in clean]
                for colour in (around.colour, around.usual_colour)
            )
            yield _Suspect(around.kind, places, hosts, with_it, clean if around.kind == "border" else covered)
        if mark := find_mark(own_copies, copies, list(self._seeds(own[:_SEED_PHOTOS]))):
            boxes = {photo: _grown(box) for photo, box in zip(own, mark.boxes, strict=True) if box}
            donors = ((self._image(photo), box) for photo, box in cycle(boxes.items()))
            clean = list(map(self._image, hosts))
            yield _Suspect("mark", boxes, hosts, list(map(_marked, clean, donors)), clean, mark.is_certain)

    def test(self, suspect: _Suspect, own: list[int]) -> Shortcut | None:
        label, hosts = self._gallery.index.labels[own[0]], suspect.hosts
        pairs = list(zip(*(self._answers(each, hosts) for each in (suspect.without_it, suspect.with_it)), strict=True))
        gains = [after.probabilities[label] - before.probabilities[label] for before, after in pairs]
        if np.mean(gains) < _LEAST_GAINS[suspect.kind] and not suspect.is_certain:
            return None
        swayed = suspect.with_it[most := int(np.argmax(gains))]
        shown = list(suspect.places.items())[:_PHOTOS_SHOWN]
        return Shortcut(
            suspect.kind,
            label,
            found_in=len(suspect.places),
            searched=len(own),
            changed=sum(before.votes[0].label != label == after.votes[0].label for before, after in pairs),
            tried=len(hosts),
            gain=float(np.mean(gains)),
            photos=tuple(replace(ShownPhoto.of(self._gallery, photo), box=box) for photo, box in shown),
            altered=replace(ShownPhoto.of(self._gallery, hosts[most]), jpeg=Photo(swayed, swayed.size).display_jpeg()),
        )

    def _seeds(self, photos: list[int]) -> Iterator[tuple[int, float, float]]:
        """Yield the centres of the boxes that the photos get for their own class."""
        store, recipe, classes = self._gallery.photos, self._explainer.recipe, self._gallery.class_numbers
        features = store.as_queries(photos, describe=recipe.needs_matcher(["emd"]))
        among = (classes == classes[photos[0]]).index_fill(0, torch.tensor(photos), False)
        request = Request(features, "emd", self._explainer.settings.replace(n=1, k=1), among=among)
        for place, ranking in enumerate(self._explainer.classifier.scorer.rank(request)):
            assert ranking.matches is not None
            frame = store.frame(photos[place])
            for cell in ranking.matches.query_cells[0, :_SEED_BOXES].tolist():
                x, y = np.reshape(frame.cell_box(cell, recipe.grid, recipe.span), (2, 2)).mean(0) / frame.size
                yield place, x, y

    def _answers(self, images: Sequence[Image.Image], hosts: list[int]) -> list[Prediction]:
        """Classify altered gallery photos, without the originals and their repeated shots."""
        explainer, specimens = self._explainer, self._explainer.classifier.duplicates.specimens
        among = ~torch.isin(specimens, specimens[hosts])
        n = min(explainer.settings.n, int(among.sum()))
        settings = explainer.settings.replace(n=n, k=min(explainer.settings.k, n))
        request = Request(explainer.encode(images, ["emd"]).features, "emd", settings, among=among)
        return explainer.classifier.predict(request, explainer.classifier.scorer.rank(request))

    def _summary_of(self, photo: int) -> tuple[Tensor, Colours]:
        image = self._image(photo)
        return small_copy(image), ring_colours(image)

    def _image(self, photo: int) -> Image.Image:
        return self._gallery.photos.photo(photo).image.convert("RGB")


def _grown(box: Box) -> Box:
    start, end = np.reshape(box, (2, 2))
    left, top, right, bottom = np.clip([*(start - (margin := _MARK_MARGIN * (end - start))), *(end + margin)], 0, 1)
    return float(left), float(top), float(right), float(bottom)


def _marked(host: Image.Image, donor: tuple[Image.Image, Box]) -> Image.Image:
    """Paste a box of the donor onto a copy of the host, at the same place and in proportion."""
    image, box = donor
    part, scale = image.crop(tuple(np.multiply(box, image.size * 2))), min(host.size) / min(image.size)
    part = part.resize((max(round(part.width * scale), 1), max(round(part.height * scale), 1)))
    left, top = np.minimum(np.multiply(box[:2], host.size), np.subtract(host.size, part.size)).astype(int).tolist()
    marked = host.copy()
    marked.paste(part, (left, top))
    return marked
