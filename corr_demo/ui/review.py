"""The review page, which is served apart from the public one."""

from collections.abc import Callable
from functools import partial

import gradio as gr

from corr_demo.render import html
from corr_demo.render.layout import lay_out
from corr_demo.review.review import Review
from corr_demo.ui import parts
from corr_demo.ui.parts import PRIVATE, result_or_message
from corr_demo.ui.server import serve
from corr_demo.ui.workers import NETWORKS

# The browser sends the participant and the photo with each answer, so an open page survives a server restart.
_ANSWER = """
let shownAt = performance.now();
const LOOK = 300; // ms. A sooner answer is the tail of a double click, meant for the photo before
function answer(button) {
  const waited = performance.now() - shownAt;
  if (button && waited > LOOK) trigger("submit", { ...JSON.parse(button.dataset.answer), seconds: waited / 1000 });
}
element.addEventListener("click", ({ target }) => answer(target.closest("[data-answer]")));
document.addEventListener("keydown", ({ key, repeat, target, ctrlKey, metaKey, altKey }) => {
  if (!(repeat || ctrlKey || metaKey || altKey || target.matches("input, textarea")))
    answer([...element.querySelectorAll("[data-answer]")].find((each) => each.ariaKeyShortcuts === key.toUpperCase()));
});
watch("value", () => {
  shownAt = performance.now();
  element.querySelector(".asking")?.focus();
  document.dispatchEvent(new Event("redrawn"));
});
"""


def serve_review(review: Review, login: tuple[str, str] | None) -> None:
    serve("corr-demo review", partial(_fill, review), login, footer_links=[])


def _fill(review: Review) -> None:
    def next_question(participant: str) -> str:
        left = review.left_for(participant)
        question = NETWORKS(review.first_of, left)
        layout = lay_out(question.result, review.view) if question else None
        progress = {"participant": participant, "done": review.deferred - len(left), "total": review.deferred}
        return html.render("review", question=question, layout=layout, album=html.Album(), **progress)

    def shown(work: Callable[[], str]) -> str:
        page = result_or_message(lambda: [work()])  # the list tells a page from a message, as both are strings
        return html.message(page, is_error=True) if isinstance(page, str) else page[0]

    def start(name: str | None) -> str:
        return shown(lambda: next_question(review.participant_named(name or "")))

    def answer(event: gr.EventData) -> str:
        def keep() -> str:
            participant = review.participant_named(event.participant)
            review.record(participant, event.key, bool(event.accepted), round(float(event.seconds), 2))
            return next_question(participant)

        return shown(keep)

    def prepare_next(name: str | None) -> None:
        result_or_message(lambda: NETWORKS(review.first_of, review.left_for(review.participant_named(name or ""))[1:]))

    gr.HTML(html.render("review_introduction", review=review), js_on_load=None, apply_default_css=False)
    with gr.Row(elem_classes="toolbar", elem_id="sign-in"):
        parts.caption("Your name or code")
        name = gr.Textbox(label="Your name or code", container=False, max_lines=1, autofocus=True)
        begin = gr.Button("Start", variant="primary")
    trial = gr.HTML(elem_id="trial", js_on_load=_ANSWER, apply_default_css=False)
    started = gr.on([name.submit, begin.click], start, name, trial, show_progress="minimal", **PRIVATE)
    answered = trial.submit(answer, None, trial, show_progress="minimal", **PRIVATE)
    for event in (started, answered):
        event.then(prepare_next, name, show_progress="hidden", **PRIVATE)
