"""The list of a gallery's photos."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

from corr_demo.common.digests import to_json
from corr_demo.common.numbering import number_by_appearance
from corr_demo.images.framing import Point

_ONLY_AFTER_EDITS = ("origins", "focus", "searched")


class Entry(NamedTuple):
    """One photo of an index."""

    source: str
    label: str
    row: int
    group: int | None = None
    burst: int | None = None
    origin: str | None = None
    focus: Sequence[Point] = ()


@dataclass(frozen=True)
class Index:
    """A gallery's photos, with one item for each in every list."""

    sources: list[str]  # a photo's id, which stays the same when it is relabelled or other photos come and go
    labels: list[str]
    rows: list[int]  # where its features are, counting through the shards
    groups: list[int] | None = None  # photos that share a number are held out together
    bursts: list[int] | None = None  # photos that share a number were taken within moments of each other
    origins: list[str | None] | None = None  # the label that the source gave, if any differs; None for an added photo
    focus: list[Sequence[Point]] | None = None  # the points that mark what matters in it
    searched: list[int] | None = None  # its number in the compressed indexes, or −1, if photos came or went since

    @classmethod
    def of(cls, photos: Iterable[tuple[str, str, str, int]]) -> "Index":
        """Make one from each photo's source, label, group and row. A photo's group may be empty."""
        sources, labels, groups, rows = map(list, zip(*photos, strict=True))
        # A group is stored as a number, since its name may be a patient's or a site's.
        numbers = number_by_appearance(group or row for group, row in zip(groups, rows, strict=True))
        return cls(sources, labels, rows, numbers.tolist() if any(groups) else None)

    @classmethod
    def of_entries(cls, entries: Iterable[Entry]) -> "Index":
        sources, labels, rows, groups, bursts, origins, focus = map(list, zip(*entries, strict=True))
        edited = None if origins == labels else origins, focus if any(focus) else None
        return cls(sources, labels, rows, _numbered(groups), _numbered(bursts), *edited)

    def entries(self) -> list[Entry]:
        optional = self.groups or repeat(None), self.bursts or repeat(None), self.origins or self.labels
        return list(map(Entry, self.sources, self.labels, self.rows, *optional, self.focus or repeat(())))

    def subset(self, photos: Sequence[int]) -> "Index":
        return Index(*(each and [each[photo] for photo in photos] for each in vars(self).values()))

    def unsearched(self) -> "Index":
        """Return the index for a gallery that does not take over the compressed indexes."""
        return replace(self, searched=None)

    def serialise(self) -> bytes:
        return to_json({name: each for name, each in vars(self).items() if each or name not in _ONLY_AFTER_EDITS})


def _numbered(numbers: list[int | None]) -> list[int] | None:
    """Give each photo that has no number one of its own, unless none has any."""
    if (last := max((each for each in numbers if each is not None), default=None)) is None:
        return None
    return [(last := last + 1) if each is None else each for each in numbers]
