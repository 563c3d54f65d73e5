"""A gallery: labelled photos with their features. It works alike in memory and on disk."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from torch import Tensor

from corr_demo.common.digests import digest, to_json
from corr_demo.common.numbering import number_by_appearance
from corr_demo.common.spelling import label_spelling
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors


@dataclass(frozen=True)
class Index:
    """A gallery's photos, with one entry for each in every list."""

    sources: list[str]  # a photo's id, which stays the same when other photos come and go
    labels: list[str]
    rows: list[int]  # where its features are, counting through the shards
    groups: list[int] | None = None  # photos that share a number are held out together
    bursts: list[int] | None = None  # photos that share a number were taken within moments of each other

    @classmethod
    def of(cls, photos: Iterable[tuple[str, str, str, int]]) -> "Index":
        """Make one from each photo's source, label, group and row. A photo's group may be empty."""
        sources, labels, groups, rows = map(list, zip(*photos, strict=True))
        # A group is stored as a number, since its name may be a patient's or a site's.
        numbers = number_by_appearance(group or row for group, row in zip(groups, rows, strict=True))
        return cls(sources, labels, rows, numbers.tolist() if any(groups) else None)

    def subset(self, photos: Sequence[int]) -> "Index":
        return Index(*(each and [each[photo] for photo in photos] for each in vars(self).values()))

    def serialise(self) -> bytes:
        return to_json(vars(self))


class Gallery:
    """Labelled photos. A photo's id is its source, and its number in tensors is its place in `index`."""

    def __init__(self, index: Index, photos: PhotoStore, credits: str = "") -> None:
        self.index, self.photos, self.credits = index, photos, credits
        self.encoder, self.device = photos.encoder, photos.device

    def __len__(self) -> int:
        return len(self.photos)

    def subset(self, photos: Tensor) -> "Gallery":
        """Return a gallery of some of the photos, in the given order. No features are copied."""
        return Gallery(self.index.subset(photos.tolist()), self.photos.subset(photos), self.credits)

    def load_networks(self) -> None:
        """Load what every query needs, so that a problem shows now."""
        _ = self.encoder.backbone_sha256

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the networks that computed the features. Only their queries may be compared with them."""
        return self.encoder.fingerprint()

    @cached_property
    def edition(self) -> str:
        """A hash that changes whenever the photos, their labels or the networks do."""
        return digest(to_json([self.fingerprint, vars(self.index), list(map(self.photos.sha256, range(len(self))))]))

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each photo's number, by its source."""
        return {source: photo for photo, source in enumerate(self.index.sources)}

    @cached_property
    def classes(self) -> dict[str, int]:
        """Each label with its number of photos, in the order that the labels first appear."""
        return dict(Counter(self.index.labels))

    @cached_property
    def class_numbers(self) -> Tensor:
        """Each photo's class, as a place in `classes`."""
        return number_by_appearance(self.index.labels)

    @cached_property
    def embeddings(self) -> Vectors:
        return Vectors(self.photos.embeddings, len(self))

    def searchable(self, vectors: Tensor) -> Vectors:
        """Prepare a scorer's own vectors, one for each photo, for searching."""
        return Vectors.of(vectors, self.device)

    def class_named(self, name: str) -> str:
        """Find the label that `name` spells, in any letter case and with spaces for underscores."""
        if name in self.classes:
            return name
        found = [label for label in self.classes if label_spelling(label) == label_spelling(name)]
        if len(found) != 1:
            close = found or get_close_matches(str(name), self.classes)
            hint = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise CorrDemoError(f"The gallery has no class {name!r}{hint}")
        return found[0]
