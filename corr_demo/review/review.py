"""Runs a review: chooses the photos that go to a person, prepares what they see, and records their answers."""

import os
import random
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from corr_demo.common.digests import digest
from corr_demo.common.spelling import label_spelling
from corr_demo.datasets.names import as_shown, labels_among
from corr_demo.datasets.photos import LabelledPhoto, spread_sample
from corr_demo.datasets.sources import list_any_photos
from corr_demo.datasets.truth import GroundTruth
from corr_demo.errors import CorrDemoError, DamagedGalleryError
from corr_demo.evaluation.runs import Run, claim_folder
from corr_demo.evaluation.variants import Variant
from corr_demo.explainer import Explainer
from corr_demo.gallery.disk import on_disk
from corr_demo.images.photos import open_photo
from corr_demo.render.text import some_of
from corr_demo.render.views import View
from corr_demo.results import Explanation
from corr_demo.review.answers import FILE, Answers
from corr_demo.review.batches import Batches
from corr_demo.review.judgements import Judgement
from corr_demo.review.threshold import HeldOutAnswer, cross_validated_answers, tuned_threshold

_EXAMPLES = 6
_QUESTIONS_KEPT = 32
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Question:
    key: str  # identifies the photo without its name, which may give its class away
    result: Explanation
    examples: list[bytes]  # JPEGs of gallery photos of the predicted class


class Review:
    """Asks each person, in an order of their own, about every photo that is unfamiliar or under the threshold."""

    def __init__(
        self,
        source: str,
        explainer: Explainer,
        view: View,
        out: Path,
        *,
        threshold: float | None = None,
        held_out: str | None = None,
        limit: int | None = None,
    ) -> None:
        if threshold is not None and held_out:
            raise CorrDemoError("--threshold sets the threshold and --held-out tunes it; choose one")
        self.view, self._explainer = view, explainer
        truths = _with_truths(spread_sample(list_any_photos(source, explainer.gallery.classes), limit), explainer)
        self._answers = Answers(out if (out / FILE).is_file() else claim_folder(out))
        manifest = on_disk(explainer.gallery).manifest
        self._gallery = digest(repr([manifest.fingerprint, manifest.index, manifest.fitted, manifest.metric]).encode())
        if self._answers.galleries() - {self._gallery}:
            raise CorrDemoError(
                f"{out} holds answers about another gallery, or another build of it; choose a new --out"
            )
        run, variant = (
            Run(explainer, "review", out, one_by_one=True),
            Variant(view.method, view.method, explainer.settings),
        )
        if not (rows := run.results(truths, [variant])[view.method]):
            raise CorrDemoError(f"No readable photos in {source}")
        batches = Batches(out)
        batches.add(as_shown(os.fspath(source).rstrip("/\\")), view.method, self._gallery, rows)
        self.results_file = batches.write_results(self._gallery)[view.method]
        answers = [] if threshold is not None else _held_out_answers(run, variant, held_out)
        self.threshold, self.tuned_on = tuned_threshold(answers) if threshold is None else threshold, len(answers)
        self._photos = {photo.source: photo for photo in truths}
        self._rows = {
            digest(repr([self._gallery, view.name, row.sha256]).encode()): row
            for row in rows
            if row.unfamiliar or row.confidence < self.threshold
        }
        self.photos, self.deferred = len({row.sha256 for row in rows}), len(self._rows)
        self.unfamiliar = sum(row.unfamiliar for row in self._rows.values())
        self.question = lru_cache(_QUESTIONS_KEPT)(self._question)

    def participant_named(self, name: str) -> str:
        """Check a participant's name, and return it as it was first typed."""
        if not 0 < len(name := " ".join(name.split())) <= _LONGEST_NAME:
            raise CorrDemoError(
                f"Type a name or a code of up to {_LONGEST_NAME} characters, to keep your answers under."
            )
        return next(
            (each for each in self._answers.participants() if label_spelling(each) == label_spelling(name)), name
        )

    def left_for(self, participant: str) -> list[str]:
        """Return the keys of the photos that a person has not yet judged."""
        answered = self._answers.answered(participant, self.view.name)
        keys = random.Random(participant).sample(list(self._rows), self.deferred)
        return [key for key in keys if self._rows[key].sha256 not in answered]

    def first_of(self, keys: list[str]) -> Question | None:
        """Return the question for the first photo that can still be read, skipping any that has gone or changed."""
        for key in keys:
            try:
                return self.question(key)
            except DamagedGalleryError:
                raise
            except (CorrDemoError, OSError) as error:
                print(f"Skipped. {error}", file=sys.stderr)
        return None

    def record(self, participant: str, key: str, accepted: bool, seconds: float) -> None:
        """Store a person's answer. The AI's answer is copied from the results, so that the two files agree."""
        if not (row := self._rows.get(key)):
            raise CorrDemoError("The review has changed since that photo was shown, so that answer was not kept.")
        ai_answer = row.reported_confidence, row.correct if row.truths else None
        judgement = Judgement(participant, self.view.name, row.image, *ai_answer, accepted, seconds, row.sha256)
        self._answers.add(judgement, row.label, self._gallery)

    def _question(self, key: str) -> Question:
        row, gallery = self._rows[key], self._explainer.gallery
        decoded = open_photo((labelled := self._photos[row.image]).path)
        if labelled.sha256() != row.sha256:
            raise CorrDemoError(f"{labelled.path} has been replaced since the review started")
        result = self._explainer.explain(decoded, self.view.method)
        members = [photo for photo, label in enumerate(gallery.index.labels) if label == result.label]
        random.Random(result.label).shuffle(members)
        shown = {neighbor.source for neighbor in result.neighbors}
        members.sort(key=lambda photo: gallery.index.sources[photo] in shown)
        return Question(key, result, list(map(gallery.photos.jpeg, members[:_EXAMPLES])))


def _with_truths(photos: list[LabelledPhoto], explainer: Explainer) -> dict[LabelledPhoto, tuple[str, ...]]:
    """Map each photo to its label. A folder that is not a class may be a date or a camera, so it gives no label."""
    known = labels_among(labels := {photo.label for photo in photos}, explainer.gallery.classes)
    if unknown := sorted(labels - known.keys() - {""}):
        print(f"The gallery has no class {some_of(unknown)}, so those photos count as unlabelled", file=sys.stderr)
    return {photo: (known[photo.label],) if photo.label in known else () for photo in photos}


def _held_out_answers(run: Run, variant: Variant, source: str | None) -> list[HeldOutAnswer]:
    gallery = run.explainer.gallery
    if source:
        rows = run.results(GroundTruth.of(source, gallery).truths, [variant])[variant.name]
        answers = [(row.reported_confidence, row.correct) for row in rows if not row.duplicate_of]
    elif not (answers := run.journal.read(question := ["cross-validation", variant]).get("gallery", [])):
        answers = cross_validated_answers(run.explainer.classifier, variant.method)
        run.journal.write([(question, {"gallery": answers})])
    if not answers:
        where = (
            f"{source} has no readable photo that is not in the gallery"
            if source
            else "No gallery photo can be held out"
        )
        raise CorrDemoError(f"{where}, so no threshold can be tuned; pass --threshold, or other photos as --held-out")
    return answers
