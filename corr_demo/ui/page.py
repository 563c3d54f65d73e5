"""Assembles the page from its three tabs, and defines the /explain endpoint."""

import os
from functools import partial
from typing import Any

import gradio as gr

from corr_demo.datasets.credits import credit_rows
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.render import html
from corr_demo.render.views import DEFAULT_VIEW, view_named
from corr_demo.ui.browse import GalleryTab
from corr_demo.ui.classify import ClassifyTab
from corr_demo.ui.compare import CompareTab
from corr_demo.ui.examples import Examples
from corr_demo.ui.server import serve
from corr_demo.ui.uploads import Upload, open_upload
from corr_demo.ui.workers import NETWORKS, worker_for


def serve_page(gallery: str | None, login: tuple[str, str] | None) -> None:
    if os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
        from corr_demo.ui.zero_gpu import ZeroGpuExplainer  # only a Space has the `spaces` package

        examples = Examples(explainer := ZeroGpuExplainer.load(gallery, "cpu"))
    else:
        examples = Examples(explainer := Explainer.load(gallery))
        _ = examples.opening  # so that the first visitor waits for nothing; ZeroGPU allows no work before the start
    fill = partial(_fill, explainer, examples, login is not None)
    serve("corr-demo", fill, ["tabs", "photos", "picker", "pairs"], login, footer_links=["api"])


def _fill(explainer: Explainer, examples: Examples, has_login: bool, page: gr.Blocks) -> None:
    def explain(photo: Upload | None, view: str = DEFAULT_VIEW) -> dict[str, Any]:
        """Classify a photo for one of the views: kNN, EMD-NN, EMD-Corr, CHM-NN or CHM-Corr."""
        try:
            method = view_named(view).method
            query = NETWORKS(explainer.embed, open_upload(photo), methods=[method])
            return worker_for(method)(explainer.explain, query, method).as_reported().to_dict()
        except CorrDemoError as error:
            raise gr.Error(str(error), print_exception=False) from error

    _add_html("introduction", classes=explainer.gallery.classes, has_login=has_login)
    with gr.Tabs() as tabs:
        with gr.Tab("Classify", id="classify", render_children=True):
            ClassifyTab(explainer, examples).build()
        with gr.Tab("Two photos", id="compare", render_children=True):
            CompareTab(explainer, examples).build()
        with gr.Tab("Gallery", id="browse", render_children=True):
            GalleryTab(explainer).build()
    page.load(None, None, tabs, js='() => ({ __type__: "update", selected: lastTab })')
    if tables := list(filter(None, [credit_rows(explainer.gallery.credits), examples.credit_rows])):
        _add_html("credits", tables=tables)

    endpoint = [gr.Image(label="photo", visible=False), gr.Textbox(DEFAULT_VIEW, label="view", visible=False)]
    gr.Button(visible=False).click(explain, endpoint, gr.JSON(visible=False), api_name="explain", preprocess=False)


def _add_html(template: str, **values: object) -> None:
    gr.HTML(html.render(template, **values), js_on_load=None, apply_default_css=False)
