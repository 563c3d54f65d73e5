"""The record of a gallery's edits: what it takes to undo the latest, and to keep them all through a rebuild."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from corr_demo.common.digests import digest, to_json
from corr_demo.gallery.index import Entry
from corr_demo.images.framing import Point

UNDOABLE_EDITS = 20
_HALF = 32  # of a hash's digits


@dataclass(frozen=True)
class Edit:
    """One change to a gallery. Once it can no longer be undone, only its last three fields are kept."""

    id: str = ""
    words: str = ""  # what it did, as a sentence
    before: dict[str, Entry | None] = field(default_factory=dict)  # by source; None for a photo that it added
    places: dict[str, int] = field(default_factory=dict)  # where the photos that it removed were in the index
    removed: dict[str, str] = field(default_factory=dict)  # what a rebuild leaves out, as in `tombstone`
    renamed: Sequence[str] = ()  # a class's old and new names
    dismissed: str = ""  # the key of an audit's finding

    def settled(self) -> "Edit":
        return Edit(removed=self.removed, renamed=self.renamed, dismissed=self.dismissed)

    def at_rows(self, rows: Mapping[int, int]) -> "Edit":
        before = {source: each and each._replace(row=rows[each.row]) for source, each in self.before.items()}
        return replace(self, before=before)


Edits = Sequence[Edit]
"""Oldest first."""


def settle(edits: Edits, ids: Iterable[str] | None = None) -> list[Edit]:
    """End the offer to undo the edits with these ids, or all of them."""
    ids = {each.id for each in edits} if ids is None else set(ids)
    return [each for each in (each.settled() if each.id in ids else each for each in edits) if each != Edit()]


def renamed(label: str, edits: Edits) -> str:
    """Return the name that a class has after some edits."""
    for old, new in (each.renamed for each in edits if each.renamed):
        label = new if label == old else label
    return label


def rows_for_undo(edits: Edits) -> Iterator[int]:
    return (entry.row for each in edits for entry in each.before.values() if entry)


def serialise_edits(edits: Edits) -> bytes:
    return to_json([{name: value for name, value in vars(each).items() if value} for each in edits])


def parse_edits(content: bytes) -> list[Edit]:
    edits = [Edit(**each) for each in json.loads(content)]
    return [replace(each, before={key: row and Entry(*row) for key, row in each.before.items()}) for each in edits]


def tombstone(source: str, content: str) -> tuple[str, str]:
    """Describe a removed photo by hashes of its source and its content, so that not even its name is kept."""
    return digest(to_json(source)), photo_key(content)


def focused_hash(content: str, focus: Sequence[Point]) -> str:
    """A focus can move a photo's frame, so its features are stored under a hash whose second half is the focus's."""
    return content[:_HALF] + digest(to_json(focus))[:_HALF] if focus else content


def photo_key(content: str) -> str:
    """Return the part of a hash that is the same whatever the focus."""
    return content[:_HALF]
