"""The tab that shows the gallery, class by class."""

import math
from typing import NamedTuple

from pydantic import Field

from corr_demo.common.numbering import grouped
from corr_demo.common.spelling import search_labels
from corr_demo.explainer import Explainer
from corr_demo.render.text import readable
from corr_demo.ui.endpoints import Choices, Reply, endpoint, form, panels

_TILES_A_PAGE = 24
_LONGEST_SEARCH = 200


class Place(Choices, frozen=True):
    search: str = Field("", max_length=_LONGEST_SEARCH)
    page: int = 0  # of the classes
    label: str = ""  # the class that is open
    label_page: int = 0  # of its photos


class Tile(NamedTuple):
    source: str
    label: str
    count_in_class: int
    jpeg: bytes
    credit: list[str]


class GalleryTab:
    def __init__(self, explainer: Explainer) -> None:
        self._explainer, self._gallery = explainer, explainer.gallery
        self._members = grouped(range(len(self._gallery)), self._gallery.index.labels.__getitem__)
        self._labels = sorted(self._members, key=lambda label: readable(label).casefold())

    def build(self) -> None:
        edition = form("browse", "startGallery", classes=len(self._labels), longest_search=_LONGEST_SEARCH)
        endpoint("browse", edition, Place, self._answer)

    def _answer(self, place: Place) -> Reply:
        label = place.label if place.label in self._members else None
        found, is_near_miss = search_labels(place.search, self._labels)
        photos = [self._members[each][0] for each in found] if label is None else self._members[label]
        pages = max(math.ceil(len(photos) / _TILES_A_PAGE), 1)
        page = (place.page if label is None else place.label_page) % pages
        tiles = map(self._tile, photos[page * _TILES_A_PAGE :][:_TILES_A_PAGE])
        values = {"label": label, "search": place.search.strip(), "is_near_miss": is_near_miss, "total": len(photos)}
        return panels(place, {"browser": "gallery"}, {}, tiles=tiles, page=page, pages=pages, **values)

    def _tile(self, photo: int) -> Tile:
        gallery = self._gallery
        source, label = gallery.index.sources[photo], gallery.index.labels[photo]
        credit = self._explainer.credits.get(source, [])
        return Tile(source, label, gallery.classes[label], gallery.photos.jpeg(photo), credit)
