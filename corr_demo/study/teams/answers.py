"""Where a review keeps its answers."""

from pathlib import Path

from corr_demo.errors import CorrDemoError
from corr_demo.study.databases import transaction
from corr_demo.study.teams.judgements import Judgement

FILE = "answers.sqlite"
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
        """Of a review's folder, or of the file in it."""
        folder = place.parent if place.name == FILE else place
        if not (folder / FILE).is_file():
            raise CorrDemoError(f"{place} is not a review's folder: it has no {FILE}")
        return cls(folder)

    def add(self, judgement: Judgement, sha256: str, label: str, gallery: str) -> None:
        """The first answer stands, so one that is sent twice counts once."""
        with transaction(self._path, _SCHEMA) as database:
            database.execute(
                f"INSERT INTO answers ({', '.join(Judgement._fields)}, sha256, ai_label, gallery) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                [*judgement, sha256, label, gallery],
            )

    def answered(self, participant: str, method: str) -> set[tuple[str, str]]:
        """Each photo's name and hash."""
        with transaction(self._path, _SCHEMA) as database:
            query = "SELECT image, sha256 FROM answers WHERE participant = ? AND method = ?"
            return set(database.execute(query, [participant, method]))

    def galleries(self) -> set[str]:
        with transaction(self._path, _SCHEMA) as database:
            return {name for [name] in database.execute("SELECT DISTINCT gallery FROM answers")}

    def participants(self) -> list[str]:
        with transaction(self._path, _SCHEMA) as database:
            return [name for [name] in database.execute("SELECT DISTINCT participant FROM answers")]

    def judgements(self) -> list[Judgement]:
        """In the order that they were given."""
        with transaction(self._path, _SCHEMA) as database:
            rows = database.execute(f"SELECT {', '.join(Judgement._fields)} FROM answers ORDER BY rowid")
            return list(map(Judgement._make, rows))
