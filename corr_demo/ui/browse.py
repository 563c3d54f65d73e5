"""The tab that shows the gallery, class by class."""

import math
from typing import NamedTuple

from pydantic import Field

from corr_demo.common.spelling import search_labels
from corr_demo.gallery.index import Entry
from corr_demo.ui.endpoints import Choices, Reply, endpoint, fixtures, form, panels
from corr_demo.ui.showing import Showing, Showings

_TILES_A_PAGE = 24
_LONGEST_SEARCH = 200


class Place(Choices, frozen=True):
    search: str = Field("", max_length=_LONGEST_SEARCH)
    page: int = 0  # of the classes
    label: str = ""  # the class that is open
    label_page: int = 0  # of its photos


class Tile(NamedTuple):
    entry: Entry
    count_in_class: int
    jpeg: bytes
    size: tuple[int, int]
    credit: list[str]


class GalleryTab:
    def __init__(self, showings: Showings, *, can_edit: bool) -> None:
        self._showings, self._can_edit = showings, can_edit

    def build(self, edition: str) -> None:
        form("browse", "startGallery", edition, longest_search=_LONGEST_SEARCH, can_edit=self._can_edit)
        endpoint("browse", edition, Place, self._answer)

    def _answer(self, place: Place) -> Reply:
        members = (showing := self._showings.latest()).members
        label = place.label if place.label in members else None
        found, is_near_miss = search_labels(place.search, list(members))
        photos = [members[each][0] for each in found] if label is None else members[label]
        pages = max(math.ceil(len(photos) / _TILES_A_PAGE), 1)
        page = (place.page if label is None else place.label_page) % pages
        tiles = [_tile(showing, photo) for photo in photos[page * _TILES_A_PAGE :][:_TILES_A_PAGE]]
        values = {"label": label, "search": place.search.strip(), "is_near_miss": is_near_miss, "total": len(photos)}
        values |= {"page": page, "pages": pages, "can_edit": self._can_edit}
        return panels(place, {"browser": "gallery"}, {}, tiles=tiles, **values) | fixtures(place, showing.fixtures)


def _tile(showing: Showing, photo: int) -> Tile:
    gallery = showing.gallery
    [entry] = gallery.index.subset([photo]).entries()
    credit, jpeg = showing.explainer.credits.get(entry.source, []), gallery.photos.jpeg(photo)
    return Tile(entry, gallery.classes[entry.label], jpeg, gallery.photos.frame(photo).size, credit)
