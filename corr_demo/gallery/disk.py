"""An open gallery: its photos, with all that was fitted to their labels."""

import json
from collections import Counter
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from corr_demo.classify.familiarity import least_familiar_cosine
from corr_demo.classify.groups import Kinship
from corr_demo.classify.linear import Linear, fit_linear
from corr_demo.classify.scoring.metric_scorer import FittedRanker
from corr_demo.classify.scoring.scorer import PaperRanker, Ranker
from corr_demo.classify.voting.aggregator import Ballot, class_numbers
from corr_demo.common.spelling import label_spelling
from corr_demo.errors import CorrDemoError, DamagedGalleryError, first_line
from corr_demo.gallery.checksums import UNREADABLE, Checksums
from corr_demo.gallery.format import MANIFEST, Fitted, Index, Manifest, file_path, load_shard, part_with
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import Vectors
from corr_demo.models.encoders import Encoder, make_encoder
from corr_demo.models.matching.matchers import Matcher
from corr_demo.models.matching.weights import read_matcher

_SHARDS_CHECKED = 200  # each costs a read from the disk, so a larger gallery is sampled
_REPAIR = "Building it again from its source repairs it"


class Gallery:
    """Photos are numbered as in `index`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder, self.device = folder, device
        if not (folder / MANIFEST).is_file():
            raise CorrDemoError(f"{folder} is not a gallery: it has no {MANIFEST}. Make one with `corr-demo build`")
        while True:
            edition = (folder / MANIFEST).read_bytes()
            try:
                self._open()
                return
            except (*UNREADABLE, AttributeError, TypeError) as error:
                if (folder / MANIFEST).read_bytes() == edition:  # or else a build has just replaced it
                    cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
                    raise DamagedGalleryError(f"The gallery {folder} is damaged: {cause}. {_REPAIR}") from error

    def _open(self) -> None:
        """Every file is read or mapped now, since a later build deletes those that it no longer needs."""
        self.manifest = manifest = Manifest.read(self.folder)
        manifest.check(self.folder)
        self.index = Index.read(self.folder, manifest.index)
        self.credits = (
            self._path("credits", manifest.credits).read_bytes().decode("utf-8-sig", "replace")
            if manifest.credits
            else ""
        )
        self._matcher = read_matcher(self._path("matcher", manifest.matcher))
        self._backbone = np.memmap(self._path("backbone", manifest.backbone), mode="r") if manifest.backbone else None
        self._layer = load_file(self._path("linear", manifest.linear))["matrix"] if manifest.linear else None
        self.photos = self._open_shards()
        self.embeddings = Vectors(self.photos.embeddings, len(self), **self._searching("embeddings"))
        fitted = json.loads(self._path("fitted", manifest.fitted).read_bytes())
        if manifest.version == 1:  # it held only some settings, and the rest follows from the shards
            least = least_familiar_cosine(self.embeddings, self.kinship())
            self.fitted = Fitted(manifest.recipe.settings.replace(**fitted), least, votes=())
        else:
            self.fitted = Fitted.from_dict(fitted)
        self.ranker: Ranker = (
            FittedRanker(
                self.photos, load_file(self._path("metric", str(manifest.metric))), **self._searching("metric")
            )
            if manifest.recipe.fitted
            else PaperRanker(self.photos, self.embeddings)
        )
        self.ballot = Ballot(self.index.labels, self.fitted.votes)

    def _open_shards(self) -> PhotoStore:
        manifest, folder = self.manifest, self.folder
        shards = [load_shard(folder, name, patches=manifest.patches) for name in manifest.shards]
        checksums = [
            Checksums.load(folder, name, shard, recorded=manifest.has_checksums)
            for name, shard in zip(manifest.shards, shards, strict=True)
        ]
        # Some programs give a copy its full size at once, so one that was cut short ends in zeros.
        for each in checksums[:: len(checksums) // _SHARDS_CHECKED + 1]:
            if parts := each.damaged_parts(each.photos - 1):
                raise ValueError(f"a file in {min(parts)} was only partly copied, or has been changed")

        def check(number: int, key: str, row: int) -> None:
            if not checksums[number].is_intact(key, row):  # a visitor may see this, so it has no path
                raise DamagedGalleryError(
                    f"The gallery is damaged: a file in {part_with(key)} has been changed. {_REPAIR}"
                )

        return PhotoStore(shards, self.index.rows, manifest.recipe, self.device, lambda: self.encoder, check)

    def _searching(self, vectors: str) -> dict[str, Any]:
        """Through their compressed index where they have one, or else in memory."""
        if vectors not in self.manifest.searches:
            return {"hold": True}
        from corr_demo.gallery.compression import CompressedIndex

        return {
            "hold": False,
            "index": CompressedIndex(self._path("search", self.manifest.searches[vectors]), len(self)),
        }

    def __len__(self) -> int:
        return len(self.photos)

    @cached_property
    def classes(self) -> dict[str, int]:
        """Each label with its number of photos, in the order of their folders."""
        return dict(Counter(self.index.labels))

    def kinship(self) -> Kinship:
        return Kinship.find(self.embeddings, class_numbers(self.index.labels), self.index.groups)

    def class_named(self, name: str) -> str:
        """The label that `name` spells, in any letter case and with spaces for underscores."""
        if name in self.classes:
            return name
        found = [label for label in self.classes if label_spelling(label) == label_spelling(name)]
        if len(found) != 1:
            close = found or get_close_matches(str(name), self.classes)
            hint = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise CorrDemoError(f"The gallery has no class {name!r}{hint}")
        return found[0]

    def are_unfamiliar(self, embeddings: Tensor, likely: list[list[int]]) -> list[bool]:
        """Judged before the metric, which has learnt to overlook whatever does not tell these classes apart."""
        least = self.fitted.least_familiar_cosine
        # One of the `likely` photos nearly always settles it, which saves a second search.
        cosines = (self.embeddings[torch.tensor(likely)] @ embeddings[..., None]).amax((1, 2)).cpu()
        if len(doubtful := (cosines < least).nonzero()[:, 0]):
            cosines[doubtful] = self.embeddings.nearest(embeddings[doubtful], 1)[0][:, 0]
        return (cosines < least).tolist()

    @cached_property
    def encoder(self) -> Encoder:
        weights = None if self._backbone is None else self._backbone.tobytes()
        encoder = make_encoder(self.manifest.recipe, self._load_matcher, self.device, weights)
        self._check_weights(encoder.backbone_sha256, self.manifest.backbone_sha256)
        return encoder

    @cached_property
    def linear(self) -> Linear:
        return Linear.for_classes(self.classes, self.encoder, self._fitted_layer)

    def _fitted_layer(self) -> Tensor:
        if self._layer is None:  # formats 1 to 3 hold none, and it follows from the shards
            return fit_linear(self.embeddings, self.ballot.classes)
        return self._layer

    def _load_matcher(self) -> Matcher:
        matcher = self._matcher(self.device)
        self._check_weights(matcher.backbone_sha256, self.manifest.matcher_backbone_sha256)
        return matcher

    def _check_weights(self, loaded_sha256: str, recorded_sha256: str) -> None:
        if loaded_sha256 != recorded_sha256:
            raise CorrDemoError(
                f"The gallery {self.folder} was built with other pretrained weights ({recorded_sha256:.12}) than "
                f"this machine has ({loaded_sha256:.12}); build it again"
            )

    def _path(self, kind: str, name: str) -> Path:
        return file_path(self.folder, kind, name)
