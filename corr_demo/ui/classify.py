"""The first tab, which classifies a photo and shows the evidence in five views, with a focus or a rival class."""

from dataclasses import replace
from typing import NamedTuple

from pydantic import Field

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.settings import Settings
from corr_demo.explainer import Explainer
from corr_demo.images.framing import Point
from corr_demo.render.layout import credits_of
from corr_demo.render.overview import overview
from corr_demo.render.text import headline, readable
from corr_demo.render.views import DEFAULT_VIEW, VIEWS, view_named
from corr_demo.ui.endpoints import Choices, Reply, download, endpoint, fixtures, form, panels
from corr_demo.ui.own_classifiers import Lessons, OwnClassifiers
from corr_demo.ui.settings import chosen_settings, sliders_for
from corr_demo.ui.showing import Showing, Showings, questions_for
from corr_demo.ui.uploads import MOST_POINTS, ChosenPhoto
from corr_demo.ui.visit import Visit

_PANELS = {"verdict": "verdict", "evidence": "evidence", "close-ups": "close_ups"}


class Question(Choices, frozen=True):
    photo: ChosenPhoto = ChosenPhoto()
    view: str = DEFAULT_VIEW
    points: tuple[Point, ...] = Field((), max_length=MOST_POINTS)
    rival: str = ""  # the winner's label stands for its strongest rival
    heat: bool = False
    scores: bool = False
    whole: bool = False  # whether to show the whole photo, however small its subject is
    paper: bool = False  # whether a download has the paper's layout
    n: int | None = None
    k: int | None = None
    threshold: float | None = None
    boxes: int | None = None
    lessons: Lessons | None = None  # for the visitor's own classifier, if that is to answer


class Asked(NamedTuple):
    question: Question
    showing: Showing
    explainer: Explainer  # the gallery's, or the visitor's own
    visit: Visit
    settings: Settings


class ClassifyTab:
    def __init__(self, showings: Showings, own: OwnClassifiers | None, *, can_edit: bool) -> None:
        self._showings, self._own, self._can_edit = showings, own, can_edit

    def build(self, edition: str) -> None:
        abilities = {"can_edit": self._can_edit, "can_make_own": self._own is not None}
        form("classify", "startClassify", edition, views=VIEWS.values(), default_view=DEFAULT_VIEW, **abilities)
        endpoint("classify", edition, Question, self._answer)
        endpoint("methods", edition, Question, self._compare_methods)

    def _answer(self, asked: Question) -> Reply:
        question, showing, explainer, visit, settings = self._read(asked)
        examples, is_own = showing.examples, explainer is not showing.explainer
        view, name = view_named(question.view), question.photo.example
        layout = visit.layout(view, question.points, settings, question.rival, question.heat)
        result = layout.result
        if question.download:
            shown = [name, *(column.match.source for column in layout.columns + layout.rival_columns)]
            layout = replace(layout, credits=credits_of(shown, examples.credits))
        page = overview(layout, zoom=not question.whole, scores=question.scores)
        if question.download:
            return download(question.download, "explanation", layout if question.paper else page)
        settled = {"rival": result.rival.label if result.rival else "", "winner": result.label}
        reply = panels(
            question,
            _PANELS,
            settled | ({"photo": {"example": name}, "points": question.points} if name else {}),
            page=page,
            classes=explainer.gallery.classes,
            nearest=None if result.focus else visit.result("knn", (), settings),
            example=examples.offered.get(name),
            left_out=explainer.photos - visit.photos,
            possible=visit.classes,
            name=question.photo.name,
            is_own=is_own,
            invites=self._own is not None and not name,
        )
        parts = showing.fixtures | (questions_for(explainer) if is_own else showing.questions)
        # An example is answered without itself, so correcting it has no before and after.
        return (
            reply | fixtures(question, parts) | {"headline": "" if name else headline(result, readable(result.label))}
        )

    def _compare_methods(self, asked: Question) -> Reply:
        """The browser asks for this only while its panel is open, because CHM is slow."""
        question, _, _, visit, settings = self._read(asked)
        results = [visit.result(method, question.points, settings) for method in METHOD_NAMES]
        return panels(question, {"methods": "methods"}, {}, results=results)

    def _read(self, question: Question) -> Asked:
        """Drop what the gallery lacks, since it may have been edited or replaced."""
        showing = self._showings.latest()
        examples, lessons = showing.examples, question.lessons if self._own else None
        explainer = self._own.explainer_for(lessons, showing) if self._own and lessons else showing.explainer
        if question.rival not in explainer.gallery.classes:
            question = question.model_copy(update={"rival": ""})
        if not question.photo.upload and question.photo.example not in examples.offered:
            question = question.model_copy(update={"photo": ChosenPhoto(example=examples.opening), "points": ()})
        photo = question.photo
        if self._own and lessons:
            visit = self._own.visit_of(lessons, showing, photo)
        else:
            visit = showing.visit_of(photo) if photo.upload else examples.visit(photo.example)
        settings = chosen_settings(explainer.settings, sliders_for(explainer), vars(question))
        return Asked(question, showing, explainer, visit, settings)
