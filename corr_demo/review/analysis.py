"""Computes the paper's Tables A6, A7 and A10 to A17 from people's answers."""

import math
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from statistics import median
from zlib import crc32

from corr_demo.common.numbering import grouped
from corr_demo.common.spelling import label_spelling
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.figures import LEVELS, THRESHOLDS, Figures, difficulty, percent
from corr_demo.render.views import REVIEW_VIEWS
from corr_demo.review.judgements import Judgement, Prediction

_METHODS = {name.casefold(): view.method for name, view in REVIEW_VIEWS.items()} | {"resnet-50": "linear"}
_PARTS = 5  # the threshold is tuned on one part of the photos, and tested on the others


def team_figures(judgements: Sequence[Judgement], predictions: Sequence[Prediction] = ()) -> Figures:
    """Compute the figures of each view that people saw, and of its team if its method has labelled `predictions`."""
    by_view, by_method = _by_method(judgements), _by_method(each for each in predictions if each.correct is not None)
    results = {name.casefold(): some for name, some in by_method.items()}
    views = {
        view: _view_figures(some, results.get(view.casefold()) or results.get(_METHODS.get(view.casefold(), ""), []))
        for view, some in by_view.items()
    }
    if predictions and not any("tuned" in figures for figures in views.values()):
        raise CorrDemoError(
            f"The answers are of {', '.join(by_view)}, and the results have labelled photos for "
            f"{', '.join(by_method) or 'no method'}; evaluate the same method on labelled photos"
        )
    return {"all": _summary(judgements), "methods": views}


def _by_method[T: (Judgement, Prediction)](rows: Iterable[T]) -> dict[str, list[T]]:
    return {some[0].method: some for some in grouped(rows, lambda row: label_spelling(row.method)).values()}


def _rates(judgements: Sequence[Judgement]) -> Figures:
    """Count the judgements, and compute how many accepted the AI's answer and how many were right.

    The accuracies leave out unlabelled photos.
    """
    right, wrong = ([each for each in judgements if each.ai_correct == correct] for correct in (True, False))
    return {
        "trials": len(judgements),
        "ai_right": len(right),
        "ai_wrong": len(wrong),
        "accepted": percent(each.accepted for each in judgements),
        "accuracy": percent(each.accepted == each.ai_correct for each in right + wrong),
        "accuracy_ai_right": percent(each.accepted for each in right),
        "accuracy_ai_wrong": percent(not each.accepted for each in wrong),
    }


def _summary(judgements: Sequence[Judgement]) -> Figures:
    seconds = [each.seconds for each in judgements if each.seconds is not None]
    labelled = [each for each in judgements if each.ai_correct is not None]
    levels = grouped(labelled, lambda each: difficulty(each.ai_confidence, bool(each.ai_correct)))
    return _rates(judgements) | {
        "participants": len({label_spelling(each.participant) for each in judgements}),
        "median_seconds": round(median(seconds), 2) if seconds else None,
        "difficulty": {level: _rates(levels[level]) for level in LEVELS},
    }


def _view_figures(judgements: Sequence[Judgement], predictions: Sequence[Prediction]) -> Figures:
    figures = _summary(judgements)
    judgements, predictions = _with_unfamiliar_deferred(judgements, predictions)
    figures["thresholds"] = [_at_threshold(each, judgements, predictions) for each in THRESHOLDS]
    if not predictions:
        return figures
    (human_tuning, human_test), (ai_tuning, ai_test) = _split(judgements), _split(predictions)
    tried = [
        row
        for row in (_at_threshold(each, human_tuning, ai_tuning) for each in THRESHOLDS)
        if row.get("team") is not None
    ]
    if not ai_test or not any(row["accuracy"] is not None for row in tried):  # too few answers to compare thresholds
        return figures | {"tuned": None}
    tested = _at_threshold(max(tried, key=lambda row: row["team"])["threshold"], human_test, ai_test)
    if tested["team"] is None:
        return figures | {"tuned": None}
    alone = percent(bool(each.correct) for each in ai_test)
    return figures | {"tuned": tested | {"photos": len(ai_test), "ai_without_people": alone}}


def _with_unfamiliar_deferred(
    judgements: Sequence[Judgement], predictions: Sequence[Prediction]
) -> tuple[list[Judgement], list[Prediction]]:
    """Give unfamiliar photos a confidence below every threshold, because they always go to a person."""
    names = {each.image for each in predictions if each.unfamiliar and not each.sha256}
    hashes = {each.sha256 for each in predictions if each.unfamiliar and each.sha256}
    return (
        [
            each._replace(ai_confidence=-1) if each.sha256 in hashes or each.image in names else each
            for each in judgements
        ],
        [each._replace(confidence=-1) if each.unfamiliar else each for each in predictions],
    )


def _split[T: (Judgement, Prediction)](rows: Sequence[T]) -> tuple[list[T], list[T]]:
    """Split rows into a tuning set and a test set by file name, so that a photo is in the same set in both tables."""
    for_tuning = grouped(rows, lambda row: crc32(PurePosixPath(row.image).name.encode()) % _PARTS == 0)
    return for_tuning[True], for_tuning[False]


def _at_threshold(threshold: float, judgements: Sequence[Judgement], predictions: Sequence[Prediction]) -> Figures:
    row = {"threshold": threshold} | _rates([each for each in judgements if each.ai_confidence < threshold])
    if not predictions:
        return row
    alone = [bool(each.correct) for each in predictions if each.confidence >= threshold]
    deferred = len(predictions) - len(alone)
    # People who saw only the least confident photos say nothing of how they would judge the others.
    seen = max((each.ai_confidence for each in judgements), default=0)
    reach = next((each for each in THRESHOLDS if each > seen), math.inf)
    unseen = any(reach <= each.confidence < threshold for each in predictions)
    known = not deferred or (row["accuracy"] is not None and not unseen)
    team = (100 * sum(alone) + deferred * (row["accuracy"] or 0)) / len(predictions)
    return row | {
        "by_ai": round(100 * len(alone) / len(predictions), 2),
        "ai_accuracy": percent(alone),
        "team": round(team, 2) if known else None,
    }
