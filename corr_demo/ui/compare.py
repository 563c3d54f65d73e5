"""The tab that shows the corresponding patches of any two photos, and where a point of one lands in the other."""

from dataclasses import replace
from typing import Literal

from corr_demo.render.layout import credits_of
from corr_demo.ui.endpoints import Choices, Reply, download, endpoint, fixtures, form, panels
from corr_demo.ui.showing import Showing, Showings
from corr_demo.ui.uploads import ChosenPhoto


class Question(Choices, frozen=True):
    first: ChosenPhoto = ChosenPhoto()
    second: ChosenPhoto = ChosenPhoto()
    method: Literal["emd", "chm"] = "emd"
    points: tuple[tuple[float, float, Literal[0, 1]], ...] = ()  # each with the photo that it is in
    heat: bool = False


class CompareTab:
    def __init__(self, showings: Showings) -> None:
        self._showings = showings

    def build(self, edition: str) -> None:
        form("compare", "startCompare", edition)
        endpoint("compare", edition, Question, self._answer)

    def _answer(self, question: Question) -> Reply:
        photos = _photos_for(question, showing := self._showings.latest())
        points = question.points if photos == (question.first, question.second) else ()
        layout = showing.pairing_of(*photos).layout(question.method, points, question.heat)
        if question.download:
            shown = credits_of((each.example for each in photos), showing.examples.credits)
            return download(question.download, "comparison", replace(layout, credits=shown))
        sides = zip(("first", "second"), photos, strict=True)
        settled = {side: {"example": photo.example} for side, photo in sides if photo.example}
        values = {"layout": layout, "photos": photos}
        reply = panels(question, {"comparison": "comparison"}, settled | {"points": points}, **values)
        return reply | fixtures(question, showing.fixtures)


def _photos_for(question: Question, showing: Showing) -> tuple[ChosenPhoto, ChosenPhoto]:
    """Until the visitor has chosen both, an example and its best-matched neighbour stand in."""
    first, second, examples = question.first, question.second, showing.examples
    if not (first.upload or examples.has(first.example)):
        first = ChosenPhoto(example=examples.opening)
    if not (second.upload or examples.has(second.example)):
        visit = examples.visit(first.example if first.example in examples.offered else examples.opening)
        shown = visit.result("emd", (), showing.explainer.settings).shown
        second = ChosenPhoto(example=max(shown, key=lambda each: sum(pair.similarity for pair in each.pairs)).source)
    return first, second
