"""An open gallery. Only the embeddings are read into memory; the rest stays memory-mapped."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor

from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.format import MANIFEST, Index, Manifest, file_path, load_shard
from corr_demo.matching.matchers import Matcher
from corr_demo.matching.weights import load_matcher


class Gallery:
    """Photos are numbered as in `index`."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder, self.device = folder, device
        if not (folder / MANIFEST).is_file():
            raise CorrDemoError(f"{folder} is not a gallery: it has no {MANIFEST}. Make one with `corr-demo build`")
        try:
            self._open()
        except (OSError, SafetensorError, AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise CorrDemoError(f"The gallery {folder} is damaged: {cause}") from error

    def _open(self) -> None:
        self.manifest = manifest = Manifest.read(self.folder)
        for path in sorted(manifest.files(self.folder)):
            if not path.is_file():
                raise ValueError(f"{path.relative_to(self.folder)} is missing")
        self.index = Index(**json.loads(self._path("index", manifest.index).read_bytes()))
        self.settings = manifest.recipe.settings.replace(
            **json.loads(self._path("fitted", manifest.fitted).read_bytes())
        )
        shards = [load_shard(self.folder, name) for name in manifest.shards]
        rows = [(shard, row) for shard in shards for row in range(len(shard["sha256"]))]
        self._places = [rows[row] for row in self.index.rows]
        self._embeddings = torch.cat([shard["embeddings"] for shard in shards])[self.index.rows].to(
            self.device, torch.float32
        )

    def __len__(self) -> int:
        return len(self._places)

    @cached_property
    def classes(self) -> dict[str, int]:
        """Each label with its number of photos, in the order of their folders."""
        return dict(Counter(self.index.labels))

    @property
    def credits_file(self) -> Path | None:
        return self._path("credits", self.manifest.credits) if self.manifest.credits else None

    def search(self, embedding: Tensor, n: int) -> tuple[Tensor, list[int]]:
        """The cosines and numbers of the n photos nearest a unit vector, nearest first."""
        cosines, photos = (self._embeddings @ embedding).topk(n)
        return cosines, photos.tolist()

    def patches(self, photos: Sequence[int]) -> Tensor:
        return self._gather("patches", photos)

    def descriptions(self, photos: Sequence[int]) -> Tensor:
        return self._gather("descriptions", photos)

    def size(self, photo: int) -> tuple[int, int]:
        shard, row = self._places[photo]
        width, height = shard["sizes"][row].tolist()
        return width, height

    def jpeg(self, photo: int) -> bytes:
        shard, row = self._places[photo]
        start, end = shard["offsets"][row : row + 2].tolist()
        return shard["jpegs"][start:end].numpy().tobytes()

    def load_matcher(self) -> Matcher:
        matcher = load_matcher(self._path("matcher", self.manifest.matcher), self.device)
        self.check_weights(matcher.backbone_sha256, self.manifest.matcher_backbone_sha256)
        return matcher

    def check_weights(self, loaded_sha256: str, recorded_sha256: str) -> None:
        if loaded_sha256 != recorded_sha256:
            raise CorrDemoError(
                f"The gallery {self.folder} was built with other pretrained weights ({recorded_sha256:.12}) than "
                f"this machine has ({loaded_sha256:.12}); build it again"
            )

    def _gather(self, key: str, photos: Sequence[int]) -> Tensor:
        places = (self._places[photo] for photo in photos)
        return torch.stack([shard[key][row] for shard, row in places]).to(self.device).float()

    def _path(self, kind: str, name: str) -> Path:
        return file_path(self.folder, kind, name)
