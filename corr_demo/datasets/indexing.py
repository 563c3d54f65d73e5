"""Lists labelled photos as a gallery's index."""

from collections.abc import Mapping
from dataclasses import replace

from corr_demo.datasets.bursts import find_bursts
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.gallery.index import Index


def index_of(rows: Mapping[LabelledPhoto, int]) -> Index:
    """Index the photos, each at its row in the shards. Bursts are looked for unless the owner gave groups."""
    index = Index.of((photo.source, photo.label, photo.group, row) for photo, row in rows.items())
    return index if index.groups else replace(index, bursts=find_bursts(list(rows)))
