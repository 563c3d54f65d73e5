"""Assembles the page from its three tabs, and defines the /explain endpoint."""

import os
from functools import partial
from typing import Any

import gradio as gr
from PIL import Image

from corr_demo.common.bundled import ASSETS, EXAMPLES, STARTER_GALLERY
from corr_demo.datasets.credits import credit_rows
from corr_demo.datasets.sources import CREDITS_FILE
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import on_disk
from corr_demo.render import html
from corr_demo.render.views import DEFAULT_VIEW, view_named
from corr_demo.ui import browse, classify, compare, parts
from corr_demo.ui.server import serve
from corr_demo.ui.uploads import Upload, open_upload
from corr_demo.ui.workers import NETWORKS, worker_for

_VISITS_KEPT = 200
_EXAMPLE_PAIRS = {
    "Two birds": (ASSETS / "starter/bird/bird_03.jpg", ASSETS / "starter/bird/bird_05.jpg"),
    "Two fish": (EXAMPLES / "fish/fish_01.jpg", ASSETS / "starter/fish/fish_02.jpg"),
}


def serve_page(gallery: str | None, login: tuple[str, str] | None) -> None:
    if os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true"):
        from corr_demo.ui.zero_gpu import ZeroGpuExplainer  # only a Space has the `spaces` package

        explainer = ZeroGpuExplainer.load(gallery, "cpu")
    else:
        explainer = Explainer.load(gallery)
        NETWORKS(explainer.embed, Image.new("RGB", (1, 1)))  # so that the first visitor waits for no download
    serve("corr-demo", partial(_fill, explainer), login, footer_links=["api"], state_session_capacity=_VISITS_KEPT)


def _fill(explainer: Explainer) -> None:
    gallery = explainer.gallery
    is_starter = on_disk(gallery).folder.resolve() == STARTER_GALLERY.resolve()
    credits = credit_rows(gallery.credits)

    def explain(photo: Upload | None, view: str = DEFAULT_VIEW) -> dict[str, Any]:
        """Classify a photo for one of the views: kNN, EMD-NN, EMD-Corr, CHM-NN or CHM-Corr."""
        try:
            method = view_named(view).method
            query = NETWORKS(explainer.embed, open_upload(photo), methods=[method])
            return worker_for(method)(explainer.explain, query, method).as_reported().to_dict()
        except CorrDemoError as error:
            raise gr.Error(str(error), print_exception=False) from error

    parts.panel("introduction", html.render("introduction", classes=gallery.classes))
    with gr.Tab("Classify"):
        classify.build_tab(explainer, sorted(EXAMPLES.glob("*/*.jpg")) if is_starter else [])
    with gr.Tab("Two photos"):
        compare.build_tab(explainer, _EXAMPLE_PAIRS if is_starter else {})
    with gr.Tab("Gallery") as tab:
        browse.build_tab(tab, gallery, credits)
    if credits:
        with gr.Accordion("Photo credits", open=False):
            tables = (
                [credits, credit_rows((EXAMPLES / CREDITS_FILE).read_text("utf-8-sig"))] if is_starter else [credits]
            )
            parts.panel("credits", html.render("credits", tables=tables))

    endpoint = [gr.Image(label="photo", visible=False), gr.Textbox(DEFAULT_VIEW, label="view", visible=False)]
    gr.Button(visible=False).click(explain, endpoint, gr.JSON(visible=False), api_name="explain", preprocess=False)
