"""Components that the tabs share."""

import base64
import json
import secrets
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from corr_demo.errors import CorrDemoError
from corr_demo.render import html
from corr_demo.render.layout import Layout, PairLayout
from corr_demo.render.text import readable

PRIVATE: dict[str, Any] = {"api_visibility": "private", "preprocess": False, "trigger_mode": "always_last"}
"""Options for events that only the page sends. Their handlers check the raw input, and answer a mistake in words."""

UNANSWERED = "The server is busy or out of reach, and gave no answer. Try the photo again in a moment."
_SEND = """
element.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-send]");
  if (button) trigger("submit", { sent: JSON.parse(button.dataset.send) });
});
watch("value", () => document.dispatchEvent(new Event("redrawn")));
"""
_STORE_POINTS = """
element.closest("[role=tabpanel]").addEventListener("points", ({ detail: change }) => {
  props.value = { ...props.value, points: change(props.value.points) };
});
"""
_SAVE = """async ({ name, content }) => {
  if (!content) return;
  const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(content), (byte) => byte.charCodeAt())]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
}"""


def photo_box(label: str, elem_id: str, height: int) -> gr.Image:
    return gr.Image(
        label=label,
        sources=["upload", "clipboard", "webcam"],
        height=height,
        buttons=[],
        elem_id=elem_id,
        elem_classes="photo-box",
    )


def class_choices(labels: Iterable[str]) -> list[tuple[str, str]]:
    return sorted(((readable(label), label) for label in labels), key=lambda choice: choice[0].casefold())


def panel(elem_id: str, value: str = "") -> gr.HTML:
    """Create an HTML panel. A `data-send` button in it raises `submit`, with its JSON as the event's `sent`."""
    return gr.HTML(value, elem_id=elem_id, js_on_load=_SEND, apply_default_css=False)


def caption(words: str) -> gr.HTML:
    return gr.HTML(words, elem_classes="caption", js_on_load=None, apply_default_css=False)


def hidden_html() -> gr.HTML:
    return gr.HTML(elem_classes="offstage", js_on_load=None)


def on_failure(received: Dependency, shown: Dependency, store: gr.HTML, message: gr.HTML, *cleared: gr.HTML) -> None:
    """Make the browser replace the last answer with an error message if a request fails.

    It happens in the browser because the server's queue may be full or the connection lost. A failed upload also clears
    the id in the point store, which tells later events that the server does not have the visitor's latest photo.
    """
    panels, values = [message, *cleared], [html.message(UNANSWERED, is_error=True), *[""] * len(cleared)]
    shown.failure(None, None, panels, js=f"() => {json.dumps(values if cleared else values[0])}")
    received.failure(None, None, [store, *panels], js=f"() => {json.dumps([no_points() | {'id': None}, *values])}")


def point_store() -> gr.HTML:
    """Create the hidden store of a tab's chosen points. It lives in the browser, so that quick clicks add up."""
    return gr.HTML(no_points(), html_template="", js_on_load=_STORE_POINTS, elem_classes="offstage")


def no_points() -> dict[str, Any]:
    """Return a `point_store`'s value for new photos. It has a new id each time, so it always raises `change`."""
    return {"points": [], "id": f"upload-{secrets.token_hex(8)}"}


def result_or_message[T](work: Callable[[], T]) -> T | str:
    """Return the work's result, or a message if it fails, so that the last answer is replaced either way."""
    try:
        return work()
    except CorrDemoError as error:
        return str(error)
    except Exception:
        traceback.print_exc()
        return "The server failed on this photo."


def downloads(lay_out: Callable[..., Layout | PairLayout | str], inputs: Sequence[Component], name: str) -> None:
    """Add buttons that save what is shown. A file goes straight to the browser, so the server never stores it."""

    def make(kind: str, *values: Any) -> dict[str, str]:
        from corr_demo.render.figure import figure_bytes  # matplotlib would slow the start

        layout = lay_out(*values)
        if isinstance(layout, str):
            raise gr.Error("There is no answer to save. Upload the photo again.", print_exception=False)
        content = json.dumps(layout.to_dict(), indent=1).encode() if kind == "json" else figure_bytes(layout, kind)
        return {"name": f"{name}.{kind}", "content": base64.b64encode(content).decode()}

    with gr.Row(elem_classes=["toolbar", "needs-answer"]):
        waiting, file = caption("Download"), gr.JSON(visible=False)
        for kind in ("png", "svg", "pdf", "json"):
            button = gr.Button(kind.upper(), size="sm", min_width=0)
            # Figures are drawn one at a time, since matplotlib's settings are global.
            made = button.click(
                partial(make, kind),
                inputs,
                file,
                concurrency_id="figures",
                concurrency_limit=1,
                show_progress="minimal",
                show_progress_on=waiting,
                **PRIVATE,
            )
            made.success(None, file, js=_SAVE)
