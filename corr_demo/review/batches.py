"""Records every batch of photos that was reviewed in a folder, with the AI's answers.

A photo is identified by its content, because cameras reuse names and correcting a label changes a path.
"""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from corr_demo.common.databases import transaction
from corr_demo.common.outputs import is_replaceable, numbered
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.table import Answer, Row, write_results

_FILE = "batches.sqlite"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS photos (sha256 TEXT, batch TEXT, image TEXT, truths TEXT);
CREATE INDEX IF NOT EXISTS by_content ON photos (sha256);
CREATE TABLE IF NOT EXISTS results (sha256 TEXT, method TEXT, gallery TEXT, answer TEXT, PRIMARY KEY (sha256, method))
"""


class ReviewedPhoto(NamedTuple):
    sha256: str
    batch: str  # the source of the photo, as the user typed it
    image: str
    truths: tuple[str, ...]  # the labels that it was last given, in any batch


class Batches:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / _FILE

    def add(self, batch: str, method: str, gallery: str, rows: Sequence[Row]) -> None:
        """Record a batch and the AI's answers. A photo that was already in the batch takes its new name and label."""
        answers = [{each.name: getattr(row, each.name) for each in fields(Answer)} for row in rows]
        with transaction(self._path, _SCHEMA) as database:
            others = database.execute("SELECT sha256 FROM results WHERE gallery != ?", [gallery])
            if {sha256 for [sha256] in others} - {row.sha256 for row in rows}:
                raise CorrDemoError(
                    f"{self._folder} holds results of another gallery, or another build of it; choose a new --out"
                )
            database.executemany(
                "DELETE FROM photos WHERE sha256 = ? AND (batch = ? OR image = ?)",
                [(row.sha256, batch, row.image) for row in rows],
            )
            database.executemany(
                "INSERT INTO photos VALUES (?, ?, ?, ?)",
                [(row.sha256, batch, row.image, json.dumps(row.truths)) for row in rows],
            )
            database.executemany(
                "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)",
                [(row.sha256, method, gallery, json.dumps(answer)) for row, answer in zip(rows, answers, strict=True)],
            )

    def photos(self) -> list[ReviewedPhoto]:
        """Return the recorded photos, oldest first. A folder from version 0.6.0 has none until it is reviewed again."""
        if not self._path.is_file():
            return []
        with transaction(self._path, _SCHEMA) as database:
            rows = database.execute("SELECT sha256, batch, image, truths FROM photos ORDER BY rowid").fetchall()
        latest = {sha256: truths for sha256, *_, stored in rows if (truths := tuple(json.loads(stored)))}
        return [ReviewedPhoto(sha256, batch, image, latest.get(sha256, ())) for sha256, batch, image, _ in rows]

    def write_results(self, gallery: str) -> dict[str, Path]:
        """Write a CSV file for each method and return their paths. An edited file is kept, and a new name is used."""
        answers: dict[str, dict[str, str]] = {}
        with transaction(self._path, _SCHEMA) as database:
            query = "SELECT sha256, method, answer FROM results WHERE gallery = ?"
            for sha256, method, answer in database.execute(query, [gallery]):
                answers.setdefault(method, {})[sha256] = answer
        photos, paths = self.photos(), {}
        for method, known in answers.items():
            rows = [Row(**json.loads(known[each.sha256]), **each._asdict()) for each in photos if each.sha256 in known]
            names = numbered(self._folder / f"results-{method}.csv")
            paths[method] = next(path for path in names if is_replaceable(path, "results"))
            write_results({method: rows}, paths[method])
        return paths
