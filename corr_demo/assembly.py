"""From the classifier's cells and tensors to results in pixels."""

from typing import Any

import numpy as np
from scipy import ndimage
from torch import Tensor

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.ranking import Ranking, Request
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.scorer import Scorer
from corr_demo.images.framing import Frame
from corr_demo.queries import Batch
from corr_demo.render.notebook import notebook_html
from corr_demo.results import NEIGHBORS_SHOWN, Candidate, Explanation, Match, Neighbor, Pair


def explanations(classifier: Classifier, batch: Batch, request: Request, rankings: list[Ranking]) -> list[Explanation]:
    """Let the ranked candidates vote, and describe the outcome for each photo of the batch."""
    index, settings, results = classifier.gallery.index, request.settings, []
    judgements = classifier.judge.judge(request.features, rankings, request.among)
    outcomes = rankings, classifier.predict(request, rankings, judgements), judgements
    for row, (ranking, prediction, judgement) in enumerate(zip(*outcomes, strict=True)):
        winner, *runners_up = prediction.votes
        candidates = {
            at: Candidate(index.sources[ranking.candidates[at]], index.labels[ranking.candidates[at]], at + 1, rank)
            for rank, at in enumerate(prediction.order, 1)
        }
        shown = [
            neighbor(candidates[at], match(classifier.scorer, batch.frames[row], ranking, at, settings.whole_photo))
            for at in [at for at in prediction.order if candidates[at].label == winner.label][:NEIGHBORS_SHOWN]
        ]
        results.append(
            Explanation(
                **vars(winner),
                probabilities=prediction.probabilities,
                familiarity=judgement.familiarity,
                unfamiliar=judgement.is_unfamiliar,
                **_novelty_fields(judgement.novelty, batch.frames[row], classifier.recipe),
                calibrated=prediction.calibrated,
                taught=judgement.taught_copy is not None and request.method != "linear",
                runners_up=tuple(runners_up),
                neighbors=tuple(shown[: winner.votes]),
                non_voters=tuple(shown[winner.votes :]),
                candidates=tuple(candidates.values()),
                **result_fields(classifier, batch, request, row),
            )
        )
    return results


def _novelty_fields(cells: Tensor | None, frame: Frame, recipe: Recipe) -> dict[str, Any]:
    """Lay the cells' novelty out as a map, and put a box around each connected run of unfamiliar cells."""
    if cells is None:
        return {}
    novelty = cells.view(across := recipe.grid - recipe.span + 1, across).numpy().copy()
    regions = []
    for rows, columns in ndimage.find_objects(ndimage.label(novelty > 1, np.ones((3, 3)))[0]):
        corners = rows.start * across + columns.start, (rows.stop - 1) * across + columns.stop - 1
        first, last = (frame.cell_box(cell, recipe.grid, recipe.span) for cell in corners)
        regions.append((*first[:2], *last[2:]))
    return {"novelty": novelty, "unfamiliar_regions": tuple(regions)}


def result_fields(classifier: Classifier, batch: Batch, request: Request, row: int) -> dict[str, Any]:
    """Return the fields that every `Result` has."""
    recipe, frame = classifier.recipe, batch.frames[row]
    return {
        "method": request.method,
        "matcher": classifier.gallery.encoder.matcher.name if request.method == "chm" else None,
        "recipe": recipe.name,
        "encoding": recipe.encoder.encoding,
        "settings": request.settings,
        "size": frame.size,
        "frame": frame.box,
        "focus": tuple(point for point, _ in batch.focus),
        "focus_cells": tuple(frame.cell_box(cell, recipe.grid, recipe.span) for _, cell in batch.focus),
        "jpeg": batch.jpegs[row],
        "_to_html": notebook_html,
    }


def neighbor(candidate: Candidate, match: Match) -> Neighbor:
    return Neighbor(**vars(candidate), **vars(match))


def match(scorer: Scorer, query: Frame, ranking: Ranking, at: int, whole_photo: float) -> Match:
    """Describe the candidate at one place in a scorer's ranking."""
    photo, found = ranking.candidates[at], ranking.matches
    frame, cosine = scorer.photos.frame(photo), float(ranking.cosines[at])
    shown: dict[str, Any] = {"size": frame.size, "frame": frame.box, "jpeg": scorer.photos.jpeg(photo)}
    if found is None:
        return Match(score=cosine, whole_photo_term=cosine, undrawn_term=0.0, **shown)

    grid, span, patches = scorer.grid, scorer.span, 1 - whole_photo
    columns = (found.query_cells, found.candidate_cells, found.similarities, found.terms, found.drawn)
    boxes = enumerate(zip(*(column[at].tolist() for column in columns), strict=True), 1)
    pairs = tuple(
        Pair(query.cell_box(ours, grid, span), frame.cell_box(theirs, grid, span), similarity, patches * term, number)
        for number, (ours, theirs, similarity, term, drawn) in boxes
        if drawn
    )
    query_importance, importance = found.importance_maps(at)
    return Match(
        score=float(ranking.scores(whole_photo)[at]),
        whole_photo_term=whole_photo * cosine,
        undrawn_term=patches * float(found.scores[at] - found.terms.sum(1)[at]),
        pairs=pairs,
        query_importance=query_importance,
        importance=importance,
        flow=found.flow(at),
        **shown,
    )
