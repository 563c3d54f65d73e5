"""What an owner should look at in a gallery: copies, doubtful labels and classes that are taken for each other."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.explanation import plain
from corr_demo.gallery.fitting.trials import Examiner, Trial
from corr_demo.gallery.reader import Gallery
from corr_demo.gallery.sources import list_photos
from corr_demo.gallery.sources.names import labels_among
from corr_demo.study.duplicates import Duplicates, Exhibit, duplicates_against, duplicates_within

_WITNESSES = 4
_LEAST_LEAD = 0.6  # of another class's confidence over that of a photo's own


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
    opened, labels = explainer.gallery, explainer.gallery.index.labels
    known = labels_among({photo.label for photo in tested}, opened.classes)
    tested = [replace(photo, label=known.get(photo.label, photo.label)) for photo in tested]
    compared = list(duplicates_against(explainer, tested))
    if against and not compared:
        raise CorrDemoError(f"No readable photos in {against}")

    held_out, mistakes = [], []
    examiner = Examiner(opened.photos, opened.kinship(), explainer.encoder)
    for trial in examiner.trials(explainer.settings, every_photo=True):
        held_out.append(labels[trial.photo])
        if mistake := _mistake(trial, opened):
            mistakes.append(mistake)
    mistakes.sort(key=lambda mistake: -mistake.lead)
    checked = set(held_out)
    return Audit(
        photos=len(opened),
        classes=len(opened.classes),
        held_out=len(held_out),
        accuracy=100 * (1 - len(mistakes) / len(held_out)) if held_out else None,
        unchecked_classes=tuple(label for label in opened.classes if label not in checked),
        duplicates=tuple(duplicates_within(opened)),
        test_photos=len(compared),
        test_duplicates=tuple(sorted(filter(None, compared), key=lambda each: -each.similarity)),
        wrong_labels=tuple(mistake for mistake in mistakes if mistake.lead >= _LEAST_LEAD),
        confusions=_confusions(mistakes, opened.classes),
    )


def _mistake(trial: Trial, gallery: Gallery) -> Mistake | None:
    settings, labels = gallery.fitted.settings, gallery.index.labels
    winner, *others = trial.votes(gallery.ballot, settings)
    if winner.label == labels[trial.photo]:
        return None
    own = next((vote.confidence for vote in others if vote.label == labels[trial.photo]), 0.0)
    voters = trial.best_first(settings.whole_photo)[1][: settings.k].tolist()
    witnesses = [Exhibit.of(gallery, voter) for voter in voters if labels[voter] == winner.label]
    return Mistake(Exhibit.of(gallery, trial.photo), winner.label, winner.confidence, own, (*witnesses[:_WITNESSES],))


def _confusions(mistakes: Sequence[Mistake], sizes: dict[str, int]) -> tuple[Confusion, ...]:
    by_pair = defaultdict(list)
    for mistake in mistakes:
        first, second = sorted((mistake.photo.label, mistake.predicted))
        by_pair[first, second].append(mistake)
    found = (Confusion(pair, tuple(each), sum(sizes[label] for label in pair)) for pair, each in by_pair.items())
    return tuple(sorted(found, key=lambda each: (-len(each.mistakes), each.photos)))
