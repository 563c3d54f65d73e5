"""Every batch of photos that a review's folder has been given, with the AI's answers.

A photo is known by its content, since cameras reuse names and a corrected label changes a path.
"""

import json
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from corr_demo.outputs import is_replaceable, numbered
from corr_demo.study.databases import transaction
from corr_demo.study.evaluation.results import Answer, Row, write_results

_FILE = "batches.sqlite"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS photos (sha256 TEXT, batch TEXT, image TEXT, truths TEXT);
CREATE INDEX IF NOT EXISTS by_content ON photos (sha256);
CREATE TABLE IF NOT EXISTS results (sha256 TEXT, method TEXT, answer TEXT NOT NULL, PRIMARY KEY (sha256, method))
"""


class ReviewedPhoto(NamedTuple):
    sha256: str
    batch: str  # its source, as that was typed
    image: str
    truths: tuple[str, ...]  # as they were last given, in whichever batch


class Batches:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / _FILE

    def add(self, batch: str, method: str, rows: Sequence[Row]) -> None:
        """A photo that the batch already had takes its new name and label."""
        answers = [{each.name: getattr(row, each.name) for each in fields(Answer)} for row in rows]
        with transaction(self._path, _SCHEMA) as database:
            database.executemany(
                "DELETE FROM photos WHERE sha256 = ? AND (batch = ? OR image = ?)",
                [(row.sha256, batch, row.image) for row in rows],
            )
            database.executemany(
                "INSERT INTO photos VALUES (?, ?, ?, ?)",
                [(row.sha256, batch, row.image, json.dumps(row.truths)) for row in rows],
            )
            database.executemany(
                "INSERT OR REPLACE INTO results VALUES (?, ?, ?)",
                [(row.sha256, method, json.dumps(answer)) for row, answer in zip(rows, answers, strict=True)],
            )

    def photos(self) -> list[ReviewedPhoto]:
        """Oldest first. A folder from 0.6.0 has none until it is reviewed again."""
        if not self._path.is_file():
            return []
        with transaction(self._path, _SCHEMA) as database:
            rows = database.execute("SELECT sha256, batch, image, truths FROM photos ORDER BY rowid").fetchall()
        latest = {sha256: truths for sha256, *_, stored in rows if (truths := tuple(json.loads(stored)))}
        return [ReviewedPhoto(sha256, batch, image, latest.get(sha256, ())) for sha256, batch, image, _ in rows]

    def write_results(self) -> dict[str, Path]:
        """A file for each method. One that has been edited stays, and the next free name is used."""
        answers: dict[str, dict[str, str]] = {}
        with transaction(self._path, _SCHEMA) as database:
            for sha256, method, answer in database.execute("SELECT sha256, method, answer FROM results"):
                answers.setdefault(method, {})[sha256] = answer
        photos, paths = self.photos(), {}
        for method, known in answers.items():
            rows = [Row(**json.loads(known[each.sha256]), **each._asdict()) for each in photos if each.sha256 in known]
            paths[method] = next(filter(is_replaceable, numbered(self._folder / f"results-{method}.csv")))
            write_results({method: rows}, paths[method])
        return paths
