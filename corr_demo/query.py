"""An embedded photo, and one question about it."""

import logging
from dataclasses import dataclass, field
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from corr_demo.encoder import Encoder, Features
from corr_demo.errors import CorrDemoError
from corr_demo.explanation import Array, Match, Pair
from corr_demo.framing import Frame, Points, checked_points
from corr_demo.gallery.rankers import Ranking, Search
from corr_demo.gallery.store import PhotoStore
from corr_demo.images import Photo
from corr_demo.recipes import Settings
from corr_demo.rerank.cells import cells_around


@dataclass(frozen=True, eq=False)
class Query:
    """A photo as the networks saw it. Picklable, and on the CPU."""

    fingerprint: str  # of those networks
    frame: Frame
    features: tuple[Array | None, ...] = field(repr=False)  # the fields of `Features`
    jpeg: bytes = field(repr=False)  # for showing, and for a focus on something outside the frame


@dataclass(frozen=True)
class Question:
    """A query with its method, settings and focus: what to search for, and how to report what is found."""

    search: Search
    frame: Frame
    subject: Tensor  # the embedding of all that is in the frame, however few cells are in focus
    jpeg: bytes
    focus: list[tuple[list[float], int]]  # each point with its cell

    @classmethod
    def pose(
        cls, query: Query, method: str, settings: Settings, focus: ArrayLike | None, encoder: Encoder
    ) -> "Question":
        recipe, frame = encoder.recipe, query.frame
        features = Features._make(
            None if each is None else torch.tensor(each, device=encoder.device) for each in query.features
        )
        points = checked_points([] if focus is None else focus, frame.size)
        if not len(points):
            return cls(Search(features, method, settings, encoder), frame, features.embeddings[0], query.jpeg, [])
        if not recipe.can_focus(method):
            raise CorrDemoError(f"With the {recipe.name} recipe, kNN has no cells to focus on; use EMD or CHM")

        frame, features = encoder.turn_to(points, Photo.from_copy(query.jpeg, frame.size), frame, features, method)
        points = _within(frame, points)
        cells = cells_around(torch.tensor(frame.to_unit(points), device=encoder.device), recipe.grid, recipe.span)
        distinct = cells.unique()
        search = Search(encoder.narrow_to(distinct, features), method, settings, encoder, distinct)
        chosen = list(zip(points.tolist(), cells.tolist(), strict=True))
        return cls(search, frame, features.embeddings[0], query.jpeg, chosen)

    def result_fields(self, settings: Settings) -> dict[str, Any]:
        """Those that every `Result` has."""
        method, recipe = self.search.method, self.search.encoder.recipe
        return {
            "method": method,
            "matcher": self.search.encoder.matcher.name if method == "chm" else None,
            "recipe": recipe.name,
            "settings": settings,
            "size": self.frame.size,
            "frame": self.frame.box,
            "focus": tuple(tuple(point) for point, _ in self.focus),
            "focus_cells": tuple(self.frame.cell_box(cell, recipe.grid, recipe.span) for _, cell in self.focus),
            "jpeg": self.jpeg,
        }

    def match(self, store: PhotoStore, ranking: Ranking, at: int, whole_photo: float) -> Match:
        """One candidate of a ranking of the store's photos, in pixels."""
        photo, found = ranking.candidates[at], ranking.matches
        frame, cosine = store.frame(photo), float(ranking.cosines[at])
        shown: dict[str, Any] = {"size": frame.size, "frame": frame.box, "jpeg": store.jpeg(photo)}
        if found is None:
            return Match(score=cosine, whole_photo_term=cosine, undrawn_term=0.0, **shown)

        grid, span, patches = store.recipe.grid, store.recipe.span, 1 - whole_photo
        columns = (found.query_cells, found.candidate_cells, found.similarities, found.terms, found.drawn)
        pairs = tuple(
            Pair(self.frame.cell_box(ours, grid, span), frame.cell_box(theirs, grid, span), similarity, patches * term)
            for ours, theirs, similarity, term, drawn in zip(*(column[at].tolist() for column in columns), strict=True)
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


def _within(frame: Frame, points: Points) -> Points:
    """Only the paper's crop can leave any out, as it does some of the keypoints that CHM-Corr+ is given."""
    inside = frame.holds(points)
    crop = f"{tuple(map(round, frame.box))}, the centre crop that the paper recipe sees"
    if not inside.any():
        raise CorrDemoError(f"The focus is outside {crop}")
    for x, y in points[~inside]:
        logging.getLogger(__name__).warning(f"Left out of the focus: ({x:g}, {y:g}) is outside {crop}")
    return points[inside]
