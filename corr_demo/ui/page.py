"""Assembles the page from its tabs, and defines the /explain endpoint."""

import json
import os
import sys
from functools import partial
from typing import Any, Protocol

import gradio as gr

from corr_demo.common.bundled import STARTER_GALLERY
from corr_demo.datasets.credits import credit_rows
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import on_disk
from corr_demo.render import html
from corr_demo.render.views import DEFAULT_VIEW, view_named
from corr_demo.ui.browse import GalleryTab
from corr_demo.ui.classify import ClassifyTab
from corr_demo.ui.compare import CompareTab
from corr_demo.ui.edits import offer_edits
from corr_demo.ui.endpoints import edition_of
from corr_demo.ui.findings import FindingsTab
from corr_demo.ui.own import OwnTab
from corr_demo.ui.own_classifiers import OwnClassifiers
from corr_demo.ui.server import serve
from corr_demo.ui.showing import Showings
from corr_demo.ui.uploads import Upload, open_upload
from corr_demo.ui.workers import NETWORKS, worker_for


class Tab(Protocol):
    def build(self, edition: str) -> None:
        """Add its form and its endpoints."""


def serve_page(gallery: str | None, login: tuple[str, str] | None, *, edit: bool, make_your_own: bool) -> None:
    if on_zero_gpu := os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
        from corr_demo.ui.zero_gpu import ZeroGpuExplainer  # only a Space has the `spaces` package

        explainer = ZeroGpuExplainer.load(gallery, "cpu")
    else:
        explainer = Explainer.load(gallery)
    print(f"Device: {explainer.gallery.encoder.runtime}", file=sys.stderr)
    if edit:
        explainer.editor.keep_saved()
    showings = Showings(explainer, is_starter=on_disk(explainer.gallery).folder.resolve() == STARTER_GALLERY.resolve())
    if not on_zero_gpu:  # which allows no work before the start
        _ = showings.latest().examples.opening  # so that the first visitor waits for nothing
    fill = partial(_fill, showings, has_login=login is not None, can_edit=edit, can_make_own=make_your_own)
    scripts = ["tabs", "photos", "picker", "pairs", *(["own"] if make_your_own else []), *(["edits"] if edit else [])]
    serve("corr-demo", fill, scripts, login, edits=edit, footer_links=["api"])


def _fill(showings: Showings, page: gr.Blocks, *, has_login: bool, can_edit: bool, can_make_own: bool) -> None:
    explainer = showings.explainer

    def explain(photo: Upload | None, view: str = DEFAULT_VIEW) -> dict[str, Any]:
        """Classify a photo for one of the views: kNN, EMD-NN, EMD-Corr, CHM-NN or CHM-Corr."""
        try:
            method = view_named(view).method
            explainer.editor.catch_up()
            query = NETWORKS(explainer.embed, open_upload(photo), methods=[method])
            return worker_for(method)(explainer.explain, query, method).as_reported().to_dict()
        except CorrDemoError as error:
            raise gr.Error(str(error), print_exception=False) from error

    own = OwnClassifiers(showings) if can_make_own else None
    tabs: dict[tuple[str, str], Tab | None] = {
        ("classify", "Classify"): ClassifyTab(showings, own, can_edit=can_edit),
        ("compare", "Two photos"): CompareTab(showings),
        ("browse", "Gallery"): GalleryTab(showings, can_edit=can_edit),
        ("own", "Make your own"): OwnTab(showings, own) if own else None,
        ("check", "Audit"): FindingsTab(showings) if can_edit else None,
    }
    tables = list(filter(None, [credit_rows(explainer.gallery.credits), showings.latest().examples.credit_rows]))
    edition = edition_of(explainer.name, tables, has_login, can_edit, can_make_own)
    _add_html("introduction", classes=explainer.gallery.classes, has_login=has_login)
    with gr.Tabs() as bar:
        for (name, title), tab in tabs.items():
            if tab:
                with gr.Tab(title, id=name, render_children=True):
                    tab.build(edition)
    names = json.dumps([name for (name, _), tab in tabs.items() if tab])
    page.load(None, None, bar, js=f'() => ({{ __type__: "update", selected: lastTabAmong({names}) }})')
    if can_edit:
        offer_edits(explainer, edition)
    if tables:
        _add_html("credits", tables=tables)

    endpoint = [gr.Image(label="photo", visible=False), gr.Textbox(DEFAULT_VIEW, label="view", visible=False)]
    gr.Button(visible=False).click(explain, endpoint, gr.JSON(visible=False), api_name="explain", preprocess=False)


def _add_html(template: str, **values: object) -> None:
    gr.HTML(html.render(template, **values), js_on_load=None, apply_default_css=False)
