"""Stores the answers that people give in a review."""

from pathlib import Path
from typing import Any

from corr_demo.common.databases import transaction
from corr_demo.errors import CorrDemoError
from corr_demo.review.batches import Batches
from corr_demo.review.judgements import Judgement

FILE = "answers.sqlite"
_STORED = [name for name in Judgement._fields if name not in ("batch", "ai_label")]
_SCHEMA = """CREATE TABLE IF NOT EXISTS answers (
    participant TEXT NOT NULL, method TEXT NOT NULL, image TEXT NOT NULL,
    ai_confidence REAL NOT NULL, ai_correct INTEGER, accepted INTEGER NOT NULL, seconds REAL,
    sha256 TEXT NOT NULL, ai_label TEXT NOT NULL, gallery TEXT NOT NULL,
    given_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    UNIQUE (participant, method, image, sha256)
)"""


class Answers:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE

    @classmethod
    def existing(cls, place: Path) -> "Answers":
        """Open the answers of an earlier review, given its folder or its database file."""
        folder = place.parent if place.name == FILE else place
        if not (folder / FILE).is_file():
            raise CorrDemoError(f"{place} is not a review's folder: it has no {FILE}")
        return cls(folder)

    def add(self, judgement: Judgement, label: str, gallery: str) -> None:
        """Store an answer, unless that person has already judged the photo in that view. A repeated one counts once."""
        self._execute(
            f"INSERT INTO answers ({', '.join(_STORED)}, ai_label, gallery) "
            f"SELECT {', '.join(f':{name}' for name in _STORED)}, :label, :gallery WHERE NOT EXISTS "
            "(SELECT 1 FROM answers WHERE participant = :participant AND method = :method AND sha256 = :sha256)",
            **judgement._asdict(),
            label=label,
            gallery=gallery,
        )

    def answered(self, participant: str, method: str) -> set[str]:
        """Return the hashes of the photos that a person has judged in a view."""
        query = "SELECT sha256 FROM answers WHERE participant = :participant AND method = :method"
        return {sha256 for [sha256] in self._execute(query, participant=participant, method=method)}

    def galleries(self) -> set[str]:
        return {name for [name] in self._execute("SELECT DISTINCT gallery FROM answers")}

    def participants(self) -> list[str]:
        return [name for [name] in self._execute("SELECT DISTINCT participant FROM answers")]

    def judgements(self) -> list[Judgement]:
        """Return all the answers in the order that they were given, with each photo's current name and label."""
        photos = Batches(self._path.parent).photos()
        latest, named = {each.sha256: each for each in photos}, {(each.sha256, each.image): each for each in photos}
        judgements = []
        for *cells, label in self._execute(f"SELECT {', '.join(_STORED)}, ai_label FROM answers ORDER BY rowid"):
            given = Judgement(*cells)._replace(ai_label=label)
            if photo := named.get((given.sha256, given.image)) or latest.get(given.sha256):
                correct = label in photo.truths if photo.truths else None
                given = given._replace(image=photo.image, batch=photo.batch, ai_correct=correct)
            judgements.append(given)
        return judgements

    def _execute(self, statement: str, **values: object) -> list[Any]:
        with transaction(self._path, _SCHEMA) as database:
            return database.execute(statement, values).fetchall()
