"""The tab that shows the gallery, class by class."""

import math
from collections import defaultdict
from typing import NamedTuple

import gradio as gr

from corr_demo.gallery.credits import credits_by_photo
from corr_demo.gallery.reader import Gallery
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
    credits, members = credits_by_photo(credit_rows, sources), defaultdict(list)
    for photo, label in enumerate(labels):
        members[label].append(photo)
    choices = parts.class_choices(members)
    covers = [members[label][0] for _, label in choices]

    def tile(photo: int) -> Tile:
        source, label = sources[photo], labels[photo]
        return Tile(source, label, gallery.classes[label], gallery.photos.jpeg(photo), credits.get(source, []))

    def show(label: str | None, page: int = 0) -> str:
        label = label if label in gallery.classes else None
        photos = covers if label is None else members[label]
        tiles = map(tile, photos[page * _TILES_A_PAGE :][:_TILES_A_PAGE])
        pages = math.ceil(len(photos) / _TILES_A_PAGE)
        return html.render("gallery", label=label, tiles=tiles, page=page, pages=pages, total=len(photos))

    def follow(event: gr.EventData) -> tuple[str | None, str]:
        label, page = event.sent
        return label, show(label, page)

    with gr.Row(elem_classes="toolbar"):
        parts.caption("Find a class")
        chosen = gr.Dropdown(choices, value=None, label="Find a class", container=False, elem_id="class")
    browser = parts.panel("browser")
    gr.on([tab.select, chosen.input], show, chosen, browser, show_progress="minimal", **PRIVATE)
    browser.submit(follow, None, [chosen, browser], show_progress="minimal", show_progress_on=browser, **PRIVATE)
