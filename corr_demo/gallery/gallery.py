"""A gallery: labelled photos with their features. It works alike in memory and on disk."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property

import torch
from torch import Tensor

from corr_demo.common.digests import digest, to_json
from corr_demo.common.numbering import number_by_appearance
from corr_demo.common.spelling import label_spelling
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.edits import Edits, photo_key, renamed
from corr_demo.gallery.index import Index
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Renumbered, Shortlister, Vectors


class Gallery:
    """Labelled photos. A photo's id is its source, and its number in tensors is its place in `index`.

    A gallery never changes. An edit makes a new one, which shares the features.
    """

    def __init__(self, index: Index, photos: PhotoStore, credits: str = "", edits: Edits = ()) -> None:
        self.index, self.credits, self.edits = index, credits, edits
        self.photos = photos.with_focus(index.focus) if index.focus else photos
        self.encoder, self.device = photos.encoder, photos.device
        self.searches: Mapping[str, Shortlister] = {}  # compressed indexes, for "embeddings" and "metric"
        self._holds_vectors: bool | None = None  # None leaves it to the gallery's size

    def __len__(self) -> int:
        return len(self.photos)

    def subset(self, photos: Tensor) -> "Gallery":
        """Return a gallery of some of the photos, in the given order. No features are copied."""
        return Gallery(self.index.subset(photos.tolist()), self.photos.subset(photos), self.credits)

    def edited(self, index: Index, photos: PhotoStore, edits: Edits) -> "Gallery":
        """Return the gallery after an edit. `photos` has this one's shards, and perhaps more."""
        gallery = Gallery(index, photos.at_rows(index.rows), self.credits, edits)
        former = gallery.numbers_in(self)
        if self.searches:
            searched = torch.tensor(self.index.searched or range(len(self)))
            gallery.index = replace(index, searched=searched[former].where(former >= 0, -1).tolist())
        gallery.fingerprint, gallery.searches = self.fingerprint, self.searches
        gallery._holds_vectors = self._holds_vectors
        gallery.embeddings = self.embeddings.edited(gallery.photos.embeddings, former, gallery._search("embeddings"))
        return gallery

    def numbers_in(self, earlier: "Gallery") -> Tensor:
        """Return the number that each photo had before some edits, or −1 if it is new."""
        if self.index.rows == earlier.index.rows and self.index.sources == earlier.index.sources:
            return torch.arange(len(self))
        found = torch.tensor([earlier.numbers.get(source, -1) for source in self.index.sources])
        return found.where(torch.tensor(earlier.index.rows)[found] == torch.tensor(self.index.rows), -1)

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
    def by_content(self) -> dict[str, int]:
        """Each photo's number, by the key of its file's hash."""
        return {photo_key(self.photos.hashes[row]): photo for photo, row in enumerate(self.index.rows)}

    def is_taught(self, photo: int) -> bool:
        """Tell whether an edit added or relabelled this very photo. Renaming its class does not count."""
        origin, label = (self.index.origins or self.index.labels)[photo], self.index.labels[photo]
        return origin != label and (origin is None or renamed(origin, self.edits) != label)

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
        return Vectors(self.photos.embeddings, len(self), hold=self._holds_vectors, index=self._search("embeddings"))

    def searchable(self, vectors: Tensor) -> Vectors:
        """Prepare a scorer's own vectors, one for each photo, for searching."""
        return Vectors.of(vectors, self.device, hold=self._holds_vectors, index=self._search("metric"))

    def _search(self, vectors: str) -> Shortlister | None:
        index = self.searches.get(vectors)
        return Renumbered(index, torch.tensor(self.index.searched)) if index and self.index.searched else index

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
