"""Saves a run's answers as it goes, so that an interrupted run can resume."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from corr_demo.common.databases import transaction
from corr_demo.common.digests import digest
from corr_demo.datasets.files import PROGRESS_FILE

_SCHEMA = "CREATE TABLE IF NOT EXISTS answers (question TEXT, photo TEXT, answer TEXT, PRIMARY KEY (question, photo))"


class Journal:
    """Stores answers by question (such as a variant) and by photo. Without a `folder` it stores nothing.

    `conditions` holds everything else that an answer depends on. An answer from other conditions is never reused.
    """

    def __init__(self, folder: Path | None, conditions: object) -> None:
        self._path, self._conditions = folder / PROGRESS_FILE if folder else None, conditions

    def read(self, question: object) -> dict[str, Any]:
        if self._path is None:
            return {}
        with transaction(self._path, _SCHEMA) as database:
            rows = database.execute("SELECT photo, answer FROM answers WHERE question = ?", [self._key(question)])
            return {photo: json.loads(answer) for photo, answer in rows}

    def write(self, answers: Iterable[tuple[object, Mapping[str, Any]]]) -> None:
        if self._path is None:
            return
        with transaction(self._path, _SCHEMA) as database:
            for question, by_photo in answers:
                rows = [(self._key(question), photo, json.dumps(answer)) for photo, answer in by_photo.items()]
                database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)

    def _key(self, question: object) -> str:
        return digest(repr([self._conditions, question]).encode())
