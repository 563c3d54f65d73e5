"""The page: a photo in, five views out, and the /explain endpoint."""

import os
import traceback
from typing import Any

import gradio as gr
from PIL import Image

from corr_demo.bundled import ASSETS, EXAMPLES, STARTER_GALLERY
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.sources import CREDITS_FILE, list_photos
from corr_demo.methods import DEFAULT_VIEW, VIEWS, view_named
from corr_demo.render import html
from corr_demo.ui.uploads import Upload, open_upload
from corr_demo.ui.visit import Visit

_PROMPT = "Upload, paste or take a photo to see what it is, and why."
_UPLOAD_SECONDS = 3600
_VISITS_KEPT = 500


def serve_page(explainer: Explainer) -> None:
    explainer.embed(Image.new("RGB", (1, 1)))  # so that the first visitor waits for no download
    os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
    build_page(explainer).launch(
        theme=gr.themes.Default(primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css_paths=ASSETS / "page.css",
        head=f"<script>{(ASSETS / 'page.js').read_text('utf-8')}</script>",
        footer_links=["api"],
        run_history=False,
        max_file_size="100mb",
        state_session_capacity=_VISITS_KEPT,
    )


def build_page(explainer: Explainer) -> gr.Blocks:
    gallery = explainer.gallery
    has_examples = gallery.folder.resolve() == STARTER_GALLERY.resolve()

    def receive(upload: Upload | None) -> Visit | str | None:
        """The new visit, or what was wrong with the photo. Either way, the last photo's answer goes."""
        try:
            return None if upload is None else Visit(explainer, open_upload(upload))
        except CorrDemoError as error:
            return str(error)
        except Exception:
            traceback.print_exc()
            return "The server failed on this photo."

    def show(visit: Visit | str | None, view: str) -> tuple[str, str]:
        if not isinstance(visit, Visit):
            return html.message_html(visit or _PROMPT, is_error=visit is not None), ""
        layout = visit.layout(explainer, view_named(view))
        return html.verdict_html(layout, gallery.classes), html.evidence_html(layout)

    def explain(photo: Upload | None, view: str = DEFAULT_VIEW) -> dict[str, Any]:
        """Classify a photo for one of the views: kNN, EMD-NN, EMD-Corr, CHM-NN or CHM-Corr."""
        try:
            method = view_named(view).method
            return explainer.explain(open_upload(photo), method).to_dict()
        except CorrDemoError as error:
            raise gr.Error(str(error), print_exception=False) from error

    with gr.Blocks(title="corr-demo", delete_cache=(_UPLOAD_SECONDS, _UPLOAD_SECONDS)) as page:
        visit = gr.State()
        gr.HTML(html.introduction_html(gallery.classes))
        with gr.Row():
            photo = gr.Image(
                label="Your photo", sources=["upload", "clipboard", "webcam"], height=280, buttons=[], elem_id="photo"
            )
            with gr.Column():
                verdict = gr.HTML(html.message_html(_PROMPT), elem_id="verdict")
                if has_examples:
                    paths = [str(example.path) for example in list_photos(EXAMPLES, "test")]
                    gr.Examples(paths, photo, label="Or try one that the gallery has not seen", elem_id="examples")
        view = gr.Radio(list(VIEWS), value=DEFAULT_VIEW, label="View", container=False, elem_id="view")
        evidence = gr.HTML(elem_id="evidence")
        if credits := gallery.credits_file:
            with gr.Accordion("Photo credits", open=False):
                gr.HTML(html.credits_html([credits, EXAMPLES / CREDITS_FILE] if has_examples else [credits]))

        quiet: dict[str, Any] = {
            "api_visibility": "private",
            "trigger_mode": "always_last",
            "show_progress_on": verdict,
        }
        received = photo.change(receive, photo, visit, preprocess=False, **quiet)
        for trigger in (received.then, view.change):
            trigger(show, [visit, view], [verdict, evidence], show_progress="minimal", **quiet)

        endpoint = [gr.Image(label="photo", visible=False), gr.Textbox(DEFAULT_VIEW, label="view", visible=False)]
        gr.Button(visible=False).click(explain, endpoint, gr.JSON(visible=False), api_name="explain", preprocess=False)
    return page
