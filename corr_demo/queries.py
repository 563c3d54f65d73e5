"""Embedded photos, and one question about them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from corr_demo.classify.methods import METHOD_NAMES
from corr_demo.classify.scoring.scorer import Ranking, Search
from corr_demo.common.batching import in_parallel
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.store import PhotoStore
from corr_demo.images.framing import Frame, Points, checked_points
from corr_demo.images.photos import Photo
from corr_demo.models.cells import cells_around
from corr_demo.models.encoders import Encoder, Features
from corr_demo.recipes import Settings
from corr_demo.results import Array, Match, Pair


@dataclass(frozen=True, eq=False)
class Query:
    """A photo as the networks saw it. Picklable, and on the CPU."""

    fingerprint: str  # of those networks
    frame: Frame
    features: tuple[Array | None, ...] = field(repr=False)  # the fields of `Features`
    jpeg: bytes = field(repr=False)  # for showing, and for a focus on something outside the frame


@dataclass(frozen=True)
class Batch:
    """The same for any number of photos, while they are on the device."""

    frames: list[Frame]
    features: Features
    jpegs: list[bytes]
    partners: Tensor | None = None  # as in a `Search`

    def only(self, row: int) -> "Batch":
        one = slice(row, row + 1)
        partners = None if self.partners is None else self.partners[one]
        return Batch(self.frames[one], self.features.of(one), self.jpegs[one], partners)

    @classmethod
    def encode(cls, photos: Sequence[Photo], methods: Sequence[str], encoder: Encoder) -> "Batch":
        return cls(*encoder.encode(photos, "source", methods), in_parallel(Photo.sharp_jpeg, photos))

    @classmethod
    def of(cls, query: Query, device: torch.device) -> "Batch":
        features = Features._make(
            None if each is None else torch.tensor(each, device=device) for each in query.features
        )
        return cls([query.frame], features, [query.jpeg])

    def to_query(self, fingerprint: str) -> Query:
        [frame], [jpeg] = self.frames, self.jpegs
        return Query(
            fingerprint, frame, tuple(None if each is None else each.cpu().numpy() for each in self.features), jpeg
        )


@dataclass(frozen=True)
class Question:
    """Photos with a method and settings, or one with a focus too: what to search for, and how to report it."""

    search: Search
    frames: list[Frame]
    subjects: Tensor  # the embedding of all that is in each frame, however few cells are in focus
    jpegs: list[bytes]
    focus: list[tuple[list[float], int]]  # each point with its cell

    @classmethod
    def pose(
        cls, batch: Batch, method: str, settings: Settings, focus: ArrayLike | None, encoder: Encoder
    ) -> "Question":
        recipe, frame, features = encoder.recipe, batch.frames[0], batch.features
        points = checked_points([] if focus is None else focus, frame.size)
        if not len(points):
            search = Search(features, method, settings, encoder, partners=batch.partners)
            return cls(search, batch.frames, features.embeddings, batch.jpegs, [])
        if not recipe.can_focus(method):
            name = METHOD_NAMES[method]
            raise CorrDemoError(f"With the {recipe.name} recipe, {name} has no cells to focus on; use EMD or CHM")

        [jpeg] = batch.jpegs
        frame, features = encoder.turn_to(points, Photo.from_copy(jpeg, frame.size), frame, features, method)
        points = _within(frame, points)
        cells = cells_around(torch.tensor(frame.to_unit(points)), recipe.grid, recipe.span)
        distinct = cells.unique().to(encoder.device)
        partners = None if recipe.fitted else batch.partners  # since there a focus finds other candidates
        search = Search(encoder.narrow_to(distinct, features), method, settings, encoder, distinct, partners)
        chosen = list(zip(points.tolist(), cells.tolist(), strict=True))
        return cls(search, [frame], features.embeddings, [jpeg], chosen)

    def result_fields(self, row: int, settings: Settings) -> dict[str, Any]:
        """Those that every `Result` has."""
        method, recipe, frame = self.search.method, self.search.encoder.recipe, self.frames[row]
        return {
            "method": method,
            "matcher": self.search.encoder.matcher.name if method == "chm" else None,
            "recipe": recipe.name,
            "settings": settings,
            "size": frame.size,
            "frame": frame.box,
            "focus": tuple(tuple(point) for point, _ in self.focus),
            "focus_cells": tuple(frame.cell_box(cell, recipe.grid, recipe.span) for _, cell in self.focus),
            "jpeg": self.jpegs[row],
        }


def match_in_pixels(query: Frame, store: PhotoStore, ranking: Ranking, at: int, whole_photo: float) -> Match:
    """One candidate of a ranking of the store's photos."""
    photo, found = ranking.candidates[at], ranking.matches
    frame, cosine = store.frame(photo), float(ranking.cosines[at])
    shown: dict[str, Any] = {"size": frame.size, "frame": frame.box, "jpeg": store.jpeg(photo)}
    if found is None:
        return Match(score=cosine, whole_photo_term=cosine, undrawn_term=0.0, **shown)

    grid, span, patches = store.recipe.grid, store.recipe.span, 1 - whole_photo
    columns = (found.query_cells, found.candidate_cells, found.similarities, found.terms, found.drawn)
    pairs = tuple(
        Pair(query.cell_box(ours, grid, span), frame.cell_box(theirs, grid, span), similarity, patches * term)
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
