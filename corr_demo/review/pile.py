"""A folder of unlabelled photos, each of which goes through the networks once."""

import random
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import torch

from corr_demo.building.incremental import update_shards
from corr_demo.classify.classifier import Classifier
from corr_demo.classify.ranking import Request
from corr_demo.datasets.files import photos_under
from corr_demo.datasets.names import as_shown
from corr_demo.datasets.photos import LabelledPhoto, content_hashes
from corr_demo.editing.additions import Additions, NewPhoto
from corr_demo.errors import CorrDemoError
from corr_demo.gallery.edits import photo_key
from corr_demo.gallery.format import file_path, is_built, load_shard, shard_parts
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.models.encoders import Encoder, Features
from corr_demo.queries import Batch

_AT_ONCE = 32


class Guess(NamedTuple):
    label: str
    confidence: float
    is_unfamiliar: bool


def list_pile(folder: Path) -> list[LabelledPhoto]:
    """List all the photos under a folder. The names of its subfolders are not taken for labels."""
    if not folder.is_dir() or is_built(folder):
        raise CorrDemoError(f"{folder} is not a folder of photos")
    if not (photos := [LabelledPhoto(file, as_shown(name), "") for name, file in photos_under(folder)]):
        raise CorrDemoError(f"No photos in {folder}")
    return photos


class Pile:
    """Photos with their features. They are numbered in a random order, and identical files share a number."""

    def __init__(self, photos: Sequence[LabelledPhoto], encoder: Encoder, cache: Path, *, patches: bool) -> None:
        """The features are kept in the `cache` folder, so that a later run embeds only new photos."""
        self.fingerprint = encoder.fingerprint()
        with GalleryWriter(cache, self.fingerprint, patches=patches) as writer:
            finished = list(writer.finished_shards(first=()))
            update = update_shards(dict(content_hashes(photos)), finished, (), encoder, writer)
            parts = (*shard_parts(patches), "checksums")
            writer.keep_only({file_path(cache, part, name) for part in parts for name in update.shards})
            shards = [load_shard(cache, name, patches=patches) for name in update.shards]
        if not update.rows:
            raise CorrDemoError("None of the photos can be read")
        rows = sorted(set(update.rows.values()))
        random.Random(0).shuffle(rows)
        self.store, numbers = PhotoStore(shards, rows, encoder), {row: number for number, row in enumerate(rows)}
        self.files = {photo: numbers[row] for photo, row in update.rows.items()}
        self.keys = [photo_key(self.store.hashes[row]) for row in rows]
        self.names = {number: photo.source for photo, number in self.files.items()}

    def __len__(self) -> int:
        return len(self.store)

    def batch(self, photos: Sequence[int], *, describe: bool) -> Batch:
        """Return the photos as if they had just been encoded as queries."""
        with torch.inference_mode():
            features = self.store.as_queries(photos, describe=describe)
        return Batch(list(map(self.store.frame, photos)), features, list(map(self.store.jpeg, photos)))

    @torch.inference_mode()
    def guesses(
        self, classifier: Classifier, photos: Sequence[int], method: str, *, judged: bool = True
    ) -> Iterator[Guess]:
        """Classify photos by their stored features. Unless they are `judged`, only their embeddings are read."""
        for some in batched(photos, _AT_ONCE):
            if judged:
                features = self.store.as_queries(some, describe=classifier.recipe.needs_matcher([method]))
            else:
                features = Features(self.store.embeddings(some), torch.empty(len(some), 0))
            request = Request(features, method, classifier.fitted.settings)
            rankings = classifier.scorer.rank(request)
            judgements = classifier.judge.judge(features, rankings) if judged else None
            for row, prediction in enumerate(classifier.predict(request, rankings, judgements)):
                winner = prediction.votes[0]
                yield Guess(winner.label, winner.confidence, bool(judgements and judgements[row].is_unfamiliar))

    def additions(self, labels: dict[int, str]) -> Additions:
        new = [NewPhoto(PurePosixPath(self.names[photo]).name, label) for photo, label in labels.items()]
        return Additions(new, [self.store.subset(list(labels)).packed()], self.fingerprint)
