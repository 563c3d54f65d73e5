"""The tab that shows the gallery, class by class."""

import math
from collections import defaultdict
from functools import cache, partial
from typing import Any, NamedTuple

import gradio as gr

from corr_demo.datasets.credits import credits_by_photo
from corr_demo.gallery.gallery import Gallery
from corr_demo.render import html
from corr_demo.ui import parts
from corr_demo.ui.parts import PRIVATE

_TILES_A_PAGE = 24


class Tile(NamedTuple):
    source: str
    label: str
    count_in_class: int
    jpeg: bytes
    credit: list[str]


def build_tab(tab: gr.Tab, gallery: Gallery, credit_rows: list[list[str]]) -> None:
    sources, labels = gallery.index.sources, gallery.index.labels
    credits = cache(partial(credits_by_photo, credit_rows, sources))  # on first use, so that the page starts sooner
    members = defaultdict(list)
    for photo, label in enumerate(labels):
        members[label].append(photo)
    choices = parts.class_choices(members)
    covers = [members[label][0] for _, label in choices]

    def tile(photo: int) -> Tile:
        source, label = sources[photo], labels[photo]
        return Tile(source, label, gallery.classes[label], gallery.photos.jpeg(photo), credits().get(source, []))

    def show(label: str | None, page: int) -> tuple[tuple[str | None, int], str | None, str]:
        label = label if label in gallery.classes else None
        photos = covers if label is None else members[label]
        tiles = map(tile, photos[page * _TILES_A_PAGE :][:_TILES_A_PAGE])
        pages, home = math.ceil(len(photos) / _TILES_A_PAGE), covers.index(photos[0]) // _TILES_A_PAGE
        values = {"label": label, "tiles": tiles, "page": page, "pages": pages, "home": home, "total": len(photos)}
        return (label, page), label, html.render("gallery", **values)

    def follow(event: gr.EventData) -> tuple[tuple[str | None, int], str | None, str]:
        return show(*event.sent)

    place = gr.State((None, 0))
    with gr.Row(elem_classes="toolbar"):
        parts.caption("Find a class")
        chosen = gr.Dropdown(choices, value=None, label="Find a class", container=False, elem_id="class")
    browser = parts.panel("browser")
    drawn: dict[str, Any] = {
        "outputs": [place, chosen, browser],
        "show_progress": "minimal",
        "show_progress_on": browser,
    }
    tab.select(lambda place: show(*place), place, **drawn, **PRIVATE)
    chosen.input(lambda label: show(label, 0), chosen, **drawn, **PRIVATE)
    browser.submit(follow, **drawn, **PRIVATE)
