"""The tab that shows the corresponding patches of any two photos, and where a point of one lands in the other."""

from pathlib import Path
from typing import Any

import gradio as gr

from corr_demo.explainer import Explainer
from corr_demo.render import html
from corr_demo.render.layout import PairLayout
from corr_demo.ui import parts
from corr_demo.ui.parts import PRIVATE, result_or_message
from corr_demo.ui.uploads import Upload, open_upload
from corr_demo.ui.visit import Pairing

_PROMPT = "Upload any two photos to see which of their patches correspond."
_SIDES = ("first", "second")


def build_tab(explainer: Explainer, examples: dict[str, tuple[Path, Path]]) -> None:
    pairing = gr.State()
    with gr.Row():
        photos = [parts.photo_box(f"{side.capitalize()} photo", side, height=190) for side in _SIDES]
    with gr.Row(elem_classes="toolbar"):
        method = gr.Radio([("EMD", "emd"), ("CHM", "chm")], value="emd", label="Method", container=False)
        heat = gr.Checkbox(label="Heat map", container=False, elem_classes="needs-answer")
        if examples:
            pairs = [list(map(str, pair)) for pair in examples.values()]
            gr.Examples(pairs, photos, label="Or try", example_labels=list(examples), elem_id="pairs")
    comparison = parts.panel("comparison", html.message(_PROMPT))
    copies, point_store = parts.hidden_html(), parts.point_store()

    def pair_up(uploads: tuple[Upload | None, ...]) -> Pairing | None:
        opened = [open_upload(upload) for upload in uploads if upload]
        return Pairing(explainer, *opened) if len(opened) == len(_SIDES) else None

    def receive(*uploads: Upload | None) -> tuple[Any, ...]:
        new, points = result_or_message(lambda: pair_up(uploads)), parts.no_points()
        held = zip(_SIDES, _ids(points), new.copies, strict=True) if isinstance(new, Pairing) else []
        shown = [(box, name, *copy) for box, name, copy in held]
        return new, html.render("uploads", photos=shown, panel=comparison.elem_id), points

    def lay_out(pairing: Pairing | str | None, points: dict[str, Any], method: str, heat: bool) -> PairLayout | str:
        if not points["id"]:
            return parts.UNANSWERED
        if not isinstance(pairing, Pairing):
            return pairing or _PROMPT
        return result_or_message(lambda: pairing.layout(method, points["points"], heat))

    def show(pairing: Pairing | str | None, points: dict[str, Any], *choices: Any) -> str:
        layout = lay_out(pairing, points, *choices)
        if isinstance(layout, str):
            return html.message(layout, is_error=pairing is not None)
        return html.render("comparison", layout=layout, uploads=_ids(points))

    inputs = [pairing, point_store, method, heat]
    parts.downloads(lay_out, inputs, "comparison")

    slow: dict[str, Any] = {"show_progress": "minimal", "show_progress_on": comparison, **PRIVATE}
    received = gr.on([photo.change for photo in photos], receive, photos, [pairing, copies, point_store], **slow)
    shown = gr.on([point_store.change, method.change, heat.change], show, inputs, comparison, **slow)
    parts.on_failure(received, shown, point_store, comparison)


def _ids(points: dict[str, Any]) -> list[str]:
    return [f"{points['id']}-{side}" for side in _SIDES]
