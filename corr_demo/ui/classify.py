"""The first tab, which classifies a photo and shows the evidence in five views, with a focus or a rival class."""

from dataclasses import replace
from functools import lru_cache

from pydantic import Field

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.settings import Settings
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Point
from corr_demo.render.layout import credits_of
from corr_demo.render.overview import overview
from corr_demo.render.views import DEFAULT_VIEW, VIEWS, view_named
from corr_demo.ui.endpoints import Choices, Reply, download, endpoint, form, panels
from corr_demo.ui.examples import Examples
from corr_demo.ui.settings import chosen_settings, sliders_for
from corr_demo.ui.uploads import ChosenPhoto, open_chosen
from corr_demo.ui.visit import Visit

_VISITS_KEPT = 50  # an earlier photo is embedded again when it is asked about
_MOST_POINTS = 225
_PANELS = {"verdict": "verdict", "evidence": "evidence", "close-ups": "close_ups"}


class Question(Choices, frozen=True):
    photo: ChosenPhoto = ChosenPhoto()
    view: str = DEFAULT_VIEW
    points: tuple[Point, ...] = Field((), max_length=_MOST_POINTS)
    rival: str = ""  # the winner's label stands for its strongest rival
    heat: bool = False
    scores: bool = False
    whole: bool = False  # whether to show the whole photo, however small its subject is
    paper: bool = False  # whether a download has the paper's layout
    n: int | None = None
    k: int | None = None
    threshold: float | None = None
    boxes: int | None = None


class ClassifyTab:
    def __init__(self, explainer: Explainer, examples: Examples) -> None:
        self._explainer, self._examples, self._sliders = explainer, examples, sliders_for(explainer)
        self._visit_of = lru_cache(_VISITS_KEPT)(lambda photo: Visit(explainer, open_chosen(photo)))

    def build(self) -> None:
        values = {"views": VIEWS.values(), "default_view": DEFAULT_VIEW, "sliders": self._sliders}
        edition = form(
            "classify",
            "startClassify",
            examples=self._examples.offered,
            classes=self._explainer.gallery.classes,
            **values,
        )
        endpoint("classify", edition, Question, self._answer)
        endpoint("methods", edition, Question, self._compare_methods)

    def _answer(self, question: Question) -> Reply:
        question, visit, settings = self._read(question)
        view, name = view_named(question.view), question.photo.example
        layout = visit.layout(view, question.points, settings, question.rival, question.heat)
        result = layout.result
        if question.download:
            shown = [name, *(column.match.source for column in layout.columns + layout.rival_columns)]
            layout = replace(layout, credits=credits_of(shown, self._examples.credits))
        page = overview(layout, zoom=not question.whole, scores=question.scores)
        if question.download:
            return download(question.download, "explanation", layout if question.paper else page)
        settled = {"rival": result.rival.label if result.rival else "", "winner": result.label}
        return panels(
            question,
            _PANELS,
            settled | ({"photo": {"example": name}, "points": question.points} if name else {}),
            page=page,
            classes=self._explainer.gallery.classes,
            nearest=None if result.focus else visit.result("knn", (), settings),
            example=self._examples.offered.get(name),
            left_out=self._explainer.photos - visit.photos,
            possible=visit.classes,
            name=question.photo.name,
        )

    def _compare_methods(self, question: Question) -> Reply:
        """The browser asks for this only while its panel is open, because CHM is slow."""
        question, visit, settings = self._read(question)
        results = [visit.result(method, question.points, settings) for method in METHOD_NAMES]
        return panels(question, {"methods": "methods"}, {}, results=results)

    def _read(self, question: Question) -> tuple[Question, Visit, Settings]:
        """Drop what the gallery lacks, since the server may have started again with another one."""
        if question.rival not in self._explainer.gallery.classes:
            question = question.model_copy(update={"rival": ""})
        if not question.photo.upload and question.photo.example not in self._examples.offered:
            question = question.model_copy(update={"photo": ChosenPhoto(example=self._examples.opening), "points": ()})
        photo = question.photo
        visit = self._visit_of(photo) if photo.upload else self._examples.visit(photo.example)
        return question, visit, chosen_settings(self._explainer.settings, self._sliders, vars(question))
