"""The table that every analysis reads: one row for each photo and method."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corr_demo.datasets.spreadsheets import write_csv
from corr_demo.results import NEIGHBORS_SHOWN


@dataclass(frozen=True)
class Answer:
    """A method's answer for one photo. Nothing in it depends on the photo's test label."""

    label: str
    confidence: float
    familiarity: float
    unfamiliar: bool
    label_by_boxes: str
    neighbors: Sequence[str]
    same_parts: Sequence[bool]  # on CUB, whether each drawn pair of boxes holds the same part
    duplicate_of: str | None  # the gallery photo that it is a copy of
    network_seconds: float  # the time for decoding and the networks, which all methods share
    seconds: float  # the time for this method's ranking and vote


@dataclass(frozen=True)
class Row(Answer):
    image: str
    truths: tuple[str, ...]  # every right label, starting with its folder's; empty for an unlabelled photo
    sha256: str = ""  # the hash of the photo's file
    batch: str = ""  # in a review, the source that it came with

    @property
    def reported_confidence(self) -> float:
        """The confidence as `Explanation.as_reported` gives it."""
        return 0.0 if self.unfamiliar else self.confidence

    @property
    def correct(self) -> bool:
        return self.label in self.truths


Results = dict[str, list[Row]]
"""The rows of each method, or of each variant in a sweep. Every list has the same photos in the same order."""


def write_results(results: Results, path: Path) -> None:
    neighbors = [f"neighbor_{place}" for place in range(1, NEIGHBORS_SHOWN + 1)]
    answer = ["label", "confidence", "correct", "unfamiliar"]
    header = ["method", "image", "truth", *answer, "duplicate_of", *neighbors, "sha256", "batch", "familiarity"]
    write_csv(path, "results", header, (_cells(method, row) for method, rows in results.items() for row in rows))


def _cells(method: str, row: Row) -> list[Any]:
    correct = int(row.correct) if row.truths else ""
    answer = [row.label, row.reported_confidence, correct, int(row.unfamiliar)]
    neighbors = [*row.neighbors, *[""] * (NEIGHBORS_SHOWN - len(row.neighbors))]
    return [
        method,
        row.image,
        " | ".join(row.truths),
        *answer,
        row.duplicate_of or "",
        *neighbors,
        row.sha256,
        row.batch,
        row.familiarity,
    ]
