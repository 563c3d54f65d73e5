"""What an owner should look at in a gallery: copies, doubtful labels and classes that are taken for each other."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from corr_demo.auditing.duplicates import Duplicates, Exhibit, copies_in, duplicates_against, duplicates_within
from corr_demo.classify.cross_validation import Examiner, Trial
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.sources import list_photos
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import Gallery
from corr_demo.results import plain

_WITNESSES = 4
_LEAST_LEAD, _LEAST_UNOPPOSED_LEAD = 0.8, 0.3  # of another class's confidence over that of a photo's own


@dataclass(frozen=True)
class Mistake:
    """A held-out photo that was taken for another class."""

    photo: Exhibit
    predicted: str
    confidence: float
    own_confidence: float  # 0 where its label got no vote
    neighbors: tuple[Exhibit, ...]  # the best voters for `predicted`

    @property
    def lead(self) -> float:
        return self.confidence - self.own_confidence

    @property
    def is_clear(self) -> bool:
        """A hard photo nearly always has some voter of its own class, and a misfiled one seldom does."""
        return self.lead >= (_LEAST_LEAD if self.own_confidence else _LEAST_UNOPPOSED_LEAD)


@dataclass(frozen=True)
class Confusion:
    labels: tuple[str, str]
    mistakes: tuple[Mistake, ...]  # either way
    photos: int  # in the two classes together


@dataclass(frozen=True)
class Audit:
    photos: int
    classes: int
    held_out: int
    accuracy: float | None  # in percent, by EMD on those
    unchecked_classes: tuple[str, ...]  # with only one photo or group, which cannot be held out
    duplicates: tuple[Duplicates, ...]
    test_photos: int  # the readable ones; 0 with no test set
    test_duplicates: tuple[Duplicates, ...]  # each starts with the test photo
    wrong_labels: tuple[Mistake, ...]  # likeliest first
    confusions: tuple[Confusion, ...]  # most mistakes first

    def to_dict(self) -> dict[str, Any]:
        """The same names, ready for JSON, without the pictures."""
        return plain(self)


def audit(
    gallery: str | os.PathLike[str] | Explainer | None = None, *, against: str | os.PathLike[str] | None = None
) -> Audit:
    """Hold every photo out in turn, and look for copies within the gallery and in the test set `against`."""
    tested = list_photos(against, "test") if against else []
    explainer = gallery if isinstance(gallery, Explainer) else Explainer.load(gallery)
    opened = explainer.gallery
    known = labels_among({photo.label for photo in tested}, opened.classes)
    tested = [replace(photo, label=known.get(photo.label, photo.label)) for photo in tested]
    compared = list(duplicates_against(explainer, tested))
    if against and not compared:
        raise CorrDemoError(f"No readable photos in {against}")

    links = copies_in(opened)
    kinship = opened.kinship().joining(links)  # or a misfiled copy would testify against its original
    trials = list(Examiner(opened.photos, kinship, explainer.encoder).trials(explainer.settings, every_photo=True))
    mistakes = sorted(filter(None, (_mistake(trial, opened) for trial in trials)), key=_clearest_first)
    return Audit(
        photos=len(opened),
        classes=len(opened.classes),
        held_out=len(trials),
        accuracy=100 * (1 - len(mistakes) / len(trials)) if trials else None,
        unchecked_classes=kinship.unchecked(opened.index.labels),
        duplicates=tuple(duplicates_within(opened, links)),
        test_photos=len(compared),
        test_duplicates=tuple(sorted(filter(None, compared), key=lambda each: -each.similarity)),
        wrong_labels=tuple(mistake for mistake in mistakes if mistake.is_clear),
        confusions=_confusions(mistakes, opened.classes),
    )


def _mistake(trial: Trial, gallery: Gallery) -> Mistake | None:
    settings, labels = gallery.fitted.settings, gallery.index.labels
    winner, *others = trial.votes(gallery.ballot, settings)
    if winner.label == labels[trial.photo]:
        return None
    own = next((vote.confidence for vote in others if vote.label == labels[trial.photo]), 0.0)
    witnesses = [voter for voter in trial.voters(settings)[1] if labels[voter] == winner.label][:_WITNESSES]
    neighbors = tuple(Exhibit.of(gallery, voter) for voter in witnesses)
    return Mistake(Exhibit.of(gallery, trial.photo), winner.label, winner.confidence, own, neighbors)


def _clearest_first(mistake: Mistake) -> tuple[bool, float]:
    return mistake.own_confidence > 0, -mistake.lead


def _confusions(mistakes: Sequence[Mistake], sizes: dict[str, int]) -> tuple[Confusion, ...]:
    by_pair = defaultdict(list)
    for mistake in mistakes:
        first, second = sorted((mistake.photo.label, mistake.predicted))
        by_pair[first, second].append(mistake)
    found = (Confusion(pair, tuple(each), sum(sizes[label] for label in pair)) for pair, each in by_pair.items())
    return tuple(sorted(found, key=lambda each: (-len(each.mistakes), each.photos)))
