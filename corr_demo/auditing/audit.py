"""Finds a gallery's duplicate photos, doubtful labels, shortcuts, and classes that are mistaken for each other."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from corr_demo.auditing.duplicates import Duplicates, ShownPhoto, copies_in, duplicates_against, duplicates_within
from corr_demo.auditing.shortcuts import Shortcut, find_shortcuts
from corr_demo.classify.assessment import accuracy_interval
from corr_demo.classify.classifier import Classifier
from corr_demo.classify.cross_validation import CrossValidator
from corr_demo.classify.ranking import OutOfFold
from corr_demo.datasets.names import as_shown, labels_among
from corr_demo.datasets.sources import SourceLike, list_photos, name_of
from corr_demo.errors import CorrDemoError
from corr_demo.explainer import Explainer
from corr_demo.results import plain

_VOTERS_SHOWN = 4
# A label is doubtful if another class leads it by this much confidence. Less is enough if the label got no vote.
_LEAST_LEAD, _LEAST_UNOPPOSED_LEAD = 0.8, 0.3


@dataclass(frozen=True)
class Mistake:
    """A held-out photo that was taken for another class."""

    photo: ShownPhoto
    predicted: str
    confidence: float
    own_confidence: float  # 0 where its label got no vote
    neighbors: tuple[ShownPhoto, ...]  # the best voters for `predicted`

    @property
    def lead(self) -> float:
        return self.confidence - self.own_confidence

    @property
    def is_clear(self) -> bool:
        """Whether the label looks wrong. Hard photos usually get a vote for their label; misfiled ones seldom do."""
        return self.lead >= (_LEAST_LEAD if self.own_confidence else _LEAST_UNOPPOSED_LEAD)


@dataclass(frozen=True)
class Confusion:
    labels: tuple[str, str]
    mistakes: tuple[Mistake, ...]  # in both directions
    photos: int  # in the two classes together


@dataclass(frozen=True)
class Audit:
    """What `audit` found."""

    photos: int
    classes: int
    held_out: int
    accuracy: float | None  # EMD's accuracy on the held-out photos, in percent, as `build` gave it
    accuracy_interval: tuple[float, float] | None  # its 95% interval
    unchecked_classes: tuple[str, ...]  # these have only one photo or group, so nothing can be held out
    duplicates: tuple[Duplicates, ...]
    test_photos: int  # how many could be read; 0 without a test set
    test_duplicates: tuple[Duplicates, ...]  # each starts with the test photo
    wrong_labels: tuple[Mistake, ...]  # likeliest first
    confusions: tuple[Confusion, ...]  # most mistakes first
    shortcuts: tuple[Shortcut, ...]  # strongest first
    skipped_photos: tuple[str, ...]  # the test photos that could not be read

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dict that is ready for JSON. The pictures are left out."""
        return plain(self)


def audit(gallery: str | os.PathLike[str] | Explainer | None = None, *, against: SourceLike | None = None) -> Audit:
    """Hold out every photo of a gallery in turn, and look for copies, wrong labels, confused classes and shortcuts.

    Args:
        gallery: A gallery's folder or address, or an explainer. The default is the starter gallery.
        against: A test set, in any form that `evaluate` takes, to search for copies of gallery photos.

    Returns:
        The findings, with the cross-validated accuracy. Their `to_dict()` is ready for JSON.
    """
    tested = [] if against is None else list_photos(against, "test")
    explainer = gallery if isinstance(gallery, Explainer) else Explainer.load(gallery)
    opened, classifier = explainer.gallery, explainer.classifier
    known = labels_among({photo.label for photo in tested}, opened.classes)
    tested = [replace(photo, label=known.get(photo.label, photo.label)) for photo in tested]
    compared = dict(duplicates_against(opened, tested))
    if against is not None and not compared:
        raise CorrDemoError(f"No readable photos in {name_of(against)}")

    links = copies_in(opened)
    groups = classifier.duplicates.joining(links)  # otherwise a misfiled copy would vote against its original
    held_out = list(CrossValidator(classifier.recipe, opened, groups).rankings(explainer.settings, every_photo=True))
    mistakes = sorted(filter(None, (_mistake(each, classifier) for each in held_out)), key=_clearest_first)
    fitted = classifier.fitted
    if held_out and not fitted.interval:  # an earlier release's figure let repeated shots vouch for each other
        wrong, photos = {opened.numbers[each.photo.source] for each in mistakes}, [each.photo for each in held_out]
        right = torch.tensor([photo not in wrong for photo in photos])
        interval = accuracy_interval(right, groups.groups[photos])
        fitted = replace(fitted, held_out=len(right), right=int(right.sum()), interval=interval)
    return Audit(
        photos=len(opened),
        classes=len(opened.classes),
        held_out=fitted.held_out,
        accuracy=fitted.accuracy,
        accuracy_interval=fitted.interval,
        unchecked_classes=groups.unchecked(opened.index.labels),
        duplicates=tuple(duplicates_within(opened, links)),
        test_photos=len(compared),
        test_duplicates=tuple(sorted(filter(None, compared.values()), key=lambda each: -each.similarity)),
        wrong_labels=tuple(mistake for mistake in mistakes if mistake.is_clear),
        confusions=_confusions(mistakes, opened.classes),
        shortcuts=find_shortcuts(explainer),
        skipped_photos=tuple(as_shown(photo.source) for photo in tested if photo not in compared),
    )


def _mistake(held_out: OutOfFold, classifier: Classifier) -> Mistake | None:
    (photo, ranking, *_), gallery, settings = held_out, classifier.gallery, classifier.fitted.settings
    prediction, labels = classifier.aggregator.predict(ranking, settings), gallery.index.labels
    winner, *others = prediction.votes
    if winner.label == labels[photo]:
        return None
    own = next((vote.confidence for vote in others if vote.label == labels[photo]), 0.0)
    voters = (ranking.candidates[at] for at in prediction.order[: settings.k])
    shown = [voter for voter in voters if labels[voter] == winner.label][:_VOTERS_SHOWN]
    neighbors = tuple(ShownPhoto.of(gallery, voter) for voter in shown)
    return Mistake(ShownPhoto.of(gallery, photo), winner.label, winner.confidence, own, neighbors)


def _clearest_first(mistake: Mistake) -> tuple[bool, float]:
    return mistake.own_confidence > 0, -mistake.lead


def _confusions(mistakes: Sequence[Mistake], sizes: dict[str, int]) -> tuple[Confusion, ...]:
    by_pair = defaultdict(list)
    for mistake in mistakes:
        first, second = sorted((mistake.photo.label, mistake.predicted))
        by_pair[first, second].append(mistake)
    found = (Confusion(pair, tuple(each), sum(sizes[label] for label in pair)) for pair, each in by_pair.items())
    return tuple(sorted(found, key=lambda each: (-len(each.mistakes), each.photos)))
