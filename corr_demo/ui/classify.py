"""The first tab, which classifies a photo and shows the evidence in five views, with a focus or a rival class."""

from pathlib import Path
from typing import Any

import gradio as gr

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.settings import Settings
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Point
from corr_demo.render import html
from corr_demo.render.layout import Layout
from corr_demo.render.views import DEFAULT_VIEW, VIEWS, view_named
from corr_demo.ui import parts
from corr_demo.ui.parts import PRIVATE, result_or_message
from corr_demo.ui.settings import SettingsPanel
from corr_demo.ui.uploads import Upload, open_upload
from corr_demo.ui.visit import STRONGEST, Visit

_PROMPT = "Upload, paste or take a photo to see what it is, and why."
_MOST_POINTS = 225


def build_tab(explainer: Explainer, examples: list[Path]) -> None:
    classes = explainer.gallery.classes
    visit, is_open = gr.State(), gr.State(False)
    with gr.Row():
        with gr.Column():
            photo = parts.photo_box("Your photo", "photo", height=190 if examples else 250)
            if examples:
                label = "Or try one that the gallery has not seen"
                gr.Examples(list(map(str, examples)), photo, label=label, elem_id="examples")
        with gr.Column():
            verdict = parts.panel("verdict", html.message(_PROMPT))
    with gr.Row(elem_classes="toolbar"):
        view = gr.Radio(list(VIEWS), value=DEFAULT_VIEW, label="View", container=False, elem_id="view")
        heat = gr.Checkbox(label="Heat map", container=False, elem_classes="needs-answer")
        with gr.Row(elem_classes=["toolbar", "needs-answer"]):
            parts.caption("Why not…")
            rivals: list[tuple[str, str | int]] = [("the strongest rival", STRONGEST), *parts.class_choices(classes)]
            rival = gr.Dropdown(rivals, value=None, label="Why not…", container=False, elem_id="rival")
    evidence, copy, point_store = parts.panel("evidence"), parts.hidden_html(), parts.point_store()
    with gr.Accordion(
        "What re-ranking did, and whether the methods agree", open=False, elem_classes="needs-answer"
    ) as more:
        methods = parts.panel("methods")
    settings = SettingsPanel(explainer)

    def receive(upload: Upload | None) -> tuple[Any, ...]:
        new, points = (
            result_or_message(lambda: Visit(explainer, open_upload(upload))) if upload else None,
            parts.no_points(),
        )
        shown = [("photo", points["id"], new.query.jpeg, new.query.frame.size)] if isinstance(new, Visit) else []
        return new, html.render("uploads", photos=shown, panel=evidence.elem_id), points, None

    def focus_and_settings(points: dict[str, Any], values: tuple[Any, ...]) -> tuple[tuple[Point, ...], Settings]:
        if len(points["points"]) > _MOST_POINTS:
            raise CorrDemoError(f"A focus can have at most {_MOST_POINTS} points")
        return tuple((x, y) for x, y in points["points"]), settings.read(values)

    def lay_out(
        visit: Visit | str | None, points: dict[str, Any], view: str, rival: str | int | None, heat: bool, *values: Any
    ) -> Layout | str:
        if not points["id"]:
            return parts.UNANSWERED
        if not isinstance(visit, Visit):
            return visit or _PROMPT
        return result_or_message(
            lambda: visit.layout(view_named(view), *focus_and_settings(points, values), rival, heat)
        )

    def show(visit: Any, points: dict[str, Any], *choices: Any) -> tuple[str, str]:
        layout = lay_out(visit, points, *choices)
        if isinstance(layout, str):
            return html.message(layout, is_error=visit is not None), ""
        result = layout.result
        nearest = None if result.focus else visit.result("knn", (), result.settings)
        return (
            html.render("verdict", result=result, classes=classes, strongest=STRONGEST, nearest=nearest),
            html.render("evidence", layout=layout, upload=points["id"]),
        )

    def show_methods(is_open: bool, visit: Visit | str | None, points: dict[str, Any], *values: Any) -> str:
        """Compare the methods, but only while their panel is open, because CHM is slow."""
        if not is_open or not isinstance(visit, Visit):
            return ""
        results = result_or_message(
            lambda: [visit.result(method, *focus_and_settings(points, values)) for method in METHOD_NAMES]
        )
        return (
            html.message(results, is_error=True)
            if isinstance(results, str)
            else html.render("methods", results=results)
        )

    def choose_rival(event: gr.EventData) -> str | int | None:
        return event.sent

    inputs: list[Any] = [visit, point_store, view, rival, heat, *settings.sliders]
    parts.downloads(lay_out, inputs, "explanation")

    received = photo.change(
        receive, photo, [visit, copy, point_store, rival], show_progress="minimal", show_progress_on=verdict, **PRIVATE
    )
    gr.on([verdict.submit, evidence.submit], choose_rival, None, rival, show_progress="hidden", **PRIVATE)
    # All changes share one event, so that answers cannot overtake each other.
    changes = [each.change for each in inputs[1:]]
    shown = gr.on(changes, show, inputs, [verdict, evidence], show_progress="minimal", **PRIVATE)
    parts.on_failure(received, shown, point_store, verdict, evidence)
    opened = more.expand(lambda: True, None, is_open, **PRIVATE)
    more.collapse(lambda: False, None, is_open, **PRIVATE)
    for event in (shown, opened):
        event.then(
            show_methods, [is_open, visit, point_store, *settings.sliders], methods, show_progress="minimal", **PRIVATE
        )
