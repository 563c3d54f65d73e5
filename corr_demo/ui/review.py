"""The review page, which is served apart from the public one."""

from contextlib import suppress
from functools import partial
from threading import Thread

from pydantic import BaseModel

from corr_demo.errors import CorrDemoError
from corr_demo.render.layout import lay_out
from corr_demo.review.review import Review
from corr_demo.ui.endpoints import Choices, Reply, edition_of, endpoint, form, panels
from corr_demo.ui.server import serve
from corr_demo.ui.workers import NETWORKS


class Answer(BaseModel, frozen=True, allow_inf_nan=False):
    participant: str
    key: str
    accepted: bool
    seconds: float


class Turn(Choices, frozen=True):
    participant: str | None = None
    answer: Answer | None = None  # the browser keeps sending it until the server has replied


def serve_review(review: Review, login: tuple[str, str] | None) -> None:
    def fill(_: object) -> None:
        edition = edition_of(review.deferred, review.view.name, login is not None)
        form("review_form", "startReview", edition, review=review, has_login=login is not None)
        endpoint("review", edition, Turn, partial(_take_turn, review))

    serve("corr-demo review", fill, ["keys", "review"], login, footer_links=[])


def _take_turn(review: Review, turn: Turn) -> Reply:
    """Store the answer, if there is one, and show the next question."""
    if answer := turn.answer:
        review.record(
            review.participant_named(answer.participant), answer.key, answer.accepted, round(answer.seconds, 2)
        )
    if turn.participant is None:
        return {"panels": {"trial": ""}, "settled": {"answer": None}}
    participant = review.participant_named(turn.participant)
    left = review.left_for(participant)
    question = NETWORKS(review.first_of, left)
    Thread(target=_prepare, args=(review, left[1:]), daemon=True).start()
    layout = lay_out(question.result, review.view) if question else None
    progress = {"participant": participant, "done": review.deferred - len(left), "total": review.deferred}
    return panels(turn, {"trial": "review"}, {"answer": None}, question=question, layout=layout, **progress)


def _prepare(review: Review, keys: list[str]) -> None:
    """Work out the next question while a person looks at this one. A problem shows when its turn comes."""
    with suppress(CorrDemoError):
        NETWORKS(review.first_of, keys)
