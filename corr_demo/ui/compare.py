"""The tab that shows the corresponding patches of any two photos, and where a point of one lands in the other."""

from dataclasses import replace
from functools import lru_cache
from typing import Literal

from corr_demo.explainer import Explainer
from corr_demo.images.photos import Photo
from corr_demo.render.layout import credits_of
from corr_demo.ui.endpoints import Choices, Reply, download, endpoint, form, panels
from corr_demo.ui.examples import Examples
from corr_demo.ui.uploads import ChosenPhoto, open_chosen
from corr_demo.ui.visit import Pairing

_PAIRINGS_KEPT = 20


class Question(Choices, frozen=True):
    first: ChosenPhoto = ChosenPhoto()
    second: ChosenPhoto = ChosenPhoto()
    method: Literal["emd", "chm"] = "emd"
    points: tuple[tuple[float, float, Literal[0, 1]], ...] = ()  # each with the photo that it is in
    heat: bool = False


class CompareTab:
    def __init__(self, explainer: Explainer, examples: Examples) -> None:
        self._explainer, self._examples = explainer, examples
        self._pairing_of = lru_cache(_PAIRINGS_KEPT)(lambda *photos: Pairing(explainer, *map(self._open, photos)))

    def build(self) -> None:
        edition = form("compare", "startCompare", examples=self._examples.offered)
        endpoint("compare", edition, Question, self._answer)

    def _answer(self, question: Question) -> Reply:
        photos = self._photos_for(question)
        points = question.points if photos == (question.first, question.second) else ()
        layout = self._pairing_of(*photos).layout(question.method, points, question.heat)
        if question.download:
            shown = credits_of((each.example for each in photos), self._examples.credits)
            return download(question.download, "comparison", replace(layout, credits=shown))
        sides = zip(("first", "second"), photos, strict=True)
        settled = {side: {"example": photo.example} for side, photo in sides if photo.example}
        return panels(
            question, {"comparison": "comparison"}, settled | {"points": points}, layout=layout, photos=photos
        )

    def _photos_for(self, question: Question) -> tuple[ChosenPhoto, ChosenPhoto]:
        """Until the visitor has chosen both, an example and its best-matched neighbour stand in."""
        first, second, examples = question.first, question.second, self._examples
        if not (first.upload or examples.has(first.example)):
            first = ChosenPhoto(example=examples.opening)
        if not (second.upload or examples.has(second.example)):
            visit = examples.visit(first.example if first.example in examples.offered else examples.opening)
            shown = visit.result("emd", (), self._explainer.settings).shown
            second = ChosenPhoto(
                example=max(shown, key=lambda each: sum(pair.similarity for pair in each.pairs)).source
            )
        return first, second

    def _open(self, photo: ChosenPhoto) -> Photo:
        return open_chosen(photo) if photo.upload else self._examples.photo(photo.example)
