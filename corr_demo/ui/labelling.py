"""The page on which a person labels a pile. Like a review, it asks one question at a time."""

from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from corr_demo.editing import operations
from corr_demo.errors import CorrDemoError
from corr_demo.render import html
from corr_demo.render.layout import lay_out
from corr_demo.render.overview import overview
from corr_demo.render.text import labels_written
from corr_demo.render.views import fullest_view
from corr_demo.review.labelling import Labelling
from corr_demo.ui.edits import EditId
from corr_demo.ui.endpoints import Choices, Reply, edition_of, endpoint, fixtures, form, panels
from corr_demo.ui.server import serve
from corr_demo.ui.workers import RANKING, Job


class Answer(BaseModel, frozen=True):
    id: EditId
    labels: dict[int, str] = {}  # by the photos' numbers; with none, the answer of that id is undone


class Turn(Choices, frozen=True):
    answer: Answer | None = None  # the browser keeps sending it until the server has replied
    screen: Literal["start", "question", "sure", "unfamiliar", "finish", "finishing"] = "start"
    photo: int | None = None  # one to ask about again
    skipped: frozenset[int] = frozenset()
    unticked: frozenset[int] = frozenset()  # on a screenful. They are asked about one by one instead
    groups: int = Field(default=12, ge=2, le=96)
    pile: str = ""  # the edition that all these numbers are of


def serve_labelling(labelling: Labelling, table: Path, login: tuple[str, str] | None) -> None:
    serve(
        "corr-demo labelling",
        LabellingPage(labelling, table, login is not None).build,
        ["keys", "labelling"],
        login,
        edits=True,
        footer_links=[],
    )


class LabellingPage:
    def __init__(self, labelling: Labelling, table: Path, has_login: bool) -> None:
        self._labelling, self._table, self._has_login = labelling, table, has_login
        self._edition = edition_of(labelling.pile.keys, has_login)
        self._finishing: Job[tuple[int, int]] | None = None

    def build(self, _: object) -> None:
        form("labelling", "startLabelling", self._edition, has_login=self._has_login)
        endpoint("labelling", self._edition, Turn, self._take_turn)

    def _take_turn(self, turn: Turn) -> Reply:
        """Store the answer, if there is one, and show the next screen."""
        labelling, settled = self._labelling, dict[str, Any](answer=None, pile=self._edition)
        if turn.pile != self._edition:  # another pile numbers its photos differently
            turn, settled = Turn(held=turn.held), settled | {"skipped": [], "unticked": [], "history": []}
        if labelling.explainer:
            labelling.explainer.editor.catch_up()
        not_undone = self._store(turn.answer) if turn.answer else ""
        screen, values = self._screen(turn)
        classes = labelling.explainer.classes if labelling.explainer else []
        values |= {"screen": screen, "labelled": len(labelling.labels()), "total": len(labelling.pile)}
        values |= {"classes": len(classes), "estimate": labelling.estimated_accuracy() if classes else None}
        templates = {"progress": "labelling_progress", "screen": "labelling_screen"}
        settled |= {"screen": "start" if screen == "groups" else screen, "photo": values.get("photo")}
        reply = panels(turn, templates, settled, **values) | {name: values[name] for name in ("labelled", "estimate")}
        return (
            reply
            | {"not_undone": not_undone}
            | fixtures(turn, {"classes": html.macros("fixtures").classes(sorted(classes))})
        )

    def _store(self, answer: Answer) -> str:
        """Return why an answer could not be undone, if so. That is no refusal, since undoing has to get past it."""
        explainer = self._labelling.explainer
        if not answer.labels.keys() <= self._labelling.pile.names.keys():
            raise CorrDemoError("The pile has no such photo.")
        if answer.labels:
            self._labelling.record(answer.labels, answer.id)
        elif explainer:
            try:  # a trial in memory, so that a failure to save is not taken for an edit that cannot be undone
                operations.undo(explainer.gallery, answer.id)
            except CorrDemoError as error:
                return str(error)
            explainer.editor.apply(partial(operations.undo, edit_id=answer.id), save=True)
        return ""

    def _screen(self, turn: Turn) -> tuple[str, dict[str, Any]]:
        labelling = self._labelling
        shown = {"jpeg_of": labelling.pile.store.jpeg, "names": labelling.pile.names}
        if labelling.explainer is None:
            return "groups", shown | {"groups": labelling.groups_to_name(turn.groups), "count": turn.groups}
        if turn.screen.startswith("finish"):
            return self._finish(starts=turn.screen == "finish")
        passed_over = turn.skipped | turn.unticked
        if turn.screen == "sure":
            return "sure", shown | {"groups": RANKING(labelling.sure_groups, passed_over)}
        if turn.screen in ("unfamiliar", "start"):
            groups = RANKING(labelling.unfamiliar_groups, passed_over)
            if groups or turn.screen == "unfamiliar":
                return "unfamiliar", shown | {"groups": groups}
        photo = turn.photo if turn.photo in labelling.left(turn.skipped) else labelling.next_photo(turn.skipped)
        if photo is None:
            return "question", {"photo": None, "skipped": len(labelling.left())}
        result, guesses = RANKING(labelling.evidence, photo)
        pages = [overview(lay_out(each, fullest_view("emd"))) for each in guesses]
        return "question", shown | {"photo": photo, "result": result, "guesses": pages}

    def _finish(self, *, starts: bool) -> tuple[str, dict[str, Any]]:
        if (job := self._finishing) is None or (starts and not job.is_running):
            job = self._finishing = Job(partial(self._labelling.finish, self._table))
        try:
            return "finishing", {} if job.is_running else {"written": labels_written(self._table, *job.result())}
        except CorrDemoError as error:
            return "finishing", {"problem": str(error)}
