"""What the page holds about one edition of a classifier. An edit makes a new edition, and the old one is dropped."""

from functools import cached_property, lru_cache
from threading import Lock

from corr_demo.common.numbering import grouped
from corr_demo.explainer import Explainer
from corr_demo.images.photos import Photo
from corr_demo.queries import Query
from corr_demo.render import html
from corr_demo.render.text import readable
from corr_demo.ui.examples import Examples, example_photo
from corr_demo.ui.settings import sliders_for
from corr_demo.ui.uploads import ChosenPhoto, open_chosen
from corr_demo.ui.visit import Pairing, Visit
from corr_demo.ui.workers import NETWORKS

_VISITS_KEPT, _PAIRINGS_KEPT = 50, 20  # an earlier photo is embedded again when it is asked about


class Showing:
    def __init__(self, explainer: Explainer, showings: "Showings") -> None:
        self.explainer, self.gallery = explainer, explainer.gallery
        self.examples = Examples(explainer, showings.query_of_example, are_unseen=showings.is_starter)
        self.visit_of = lru_cache(_VISITS_KEPT)(lambda photo: Visit(explainer, showings.query_of(photo)))
        examples = self.examples

        def open_photo(photo: ChosenPhoto) -> Photo:
            return open_chosen(photo) if photo.upload else examples.photo(photo.example)

        self.pairing_of = lru_cache(_PAIRINGS_KEPT)(lambda *photos: Pairing(explainer, *map(open_photo, photos)))

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The photos of each class, with the classes in alphabetical order."""
        members = grouped(range(len(self.gallery)), self.gallery.index.labels.__getitem__)
        return {label: members[label] for label in sorted(members, key=lambda label: readable(label).casefold())}

    @cached_property
    def fixtures(self) -> dict[str, str]:
        """The parts of the page that change only with the edition, by their ids."""
        parts, offered = html.macros("fixtures"), self.examples.offered
        return {
            "known": parts.known(self.gallery.classes),
            "classes": parts.classes(self.members),
            "examples": parts.examples(offered, "photo", {"points": [], "rival": ""}),
            "first-examples": parts.examples(offered, "first", {"second": None, "points": []}),
        }

    @cached_property
    def questions(self) -> dict[str, str]:
        return questions_for(self.explainer)


def questions_for(explainer: Explainer) -> dict[str, str]:
    """Render the controls that depend on which classifier answers."""
    parts = html.macros("fixtures")
    return {"rivals": parts.rivals(explainer.gallery.classes), "sliders": parts.sliders(sliders_for(explainer))}


class Showings:
    """Follows an explainer through its edits. A photo's embedding outlasts them."""

    def __init__(self, explainer: Explainer, *, is_starter: bool) -> None:
        self.explainer, self.is_starter, self._lock = explainer, is_starter, Lock()
        self._embedded = lru_cache(_VISITS_KEPT)(self._embed)
        self._latest = Showing(explainer.as_it_is(), self)

    def latest(self) -> Showing:
        self.explainer.editor.catch_up()
        with self._lock:
            if self._latest.explainer.classifier is not self.explainer.classifier:
                self._latest = Showing(self.explainer.as_it_is(), self)
            return self._latest

    def query_of(self, photo: ChosenPhoto) -> Query:
        return self._embedded(photo, self.explainer.gallery.fingerprint)

    def query_of_example(self, jpeg: bytes, size: tuple[int, int] | None) -> Query:
        return self._embedded((jpeg, size), self.explainer.gallery.fingerprint)

    def _embed(self, photo: ChosenPhoto | tuple[bytes, tuple[int, int] | None], _fingerprint: str) -> Query:
        if isinstance(photo, ChosenPhoto):
            return NETWORKS(self.explainer.embed, open_chosen(photo))
        return NETWORKS(self.explainer.embed, example_photo(*photo))
