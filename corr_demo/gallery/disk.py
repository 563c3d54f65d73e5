"""A gallery whose features stay in the files of its folder until they are needed."""

from functools import partial
from pathlib import Path

import numpy as np

from corr_demo.common.digests import digest
from corr_demo.errors import CorrDemoError, DamagedGalleryError
from corr_demo.gallery.checksums import Checksums
from corr_demo.gallery.format import Manifest, file_path, load_shard, part_with, read_edits, read_index
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import can_compress
from corr_demo.models.encoders import Encoder, EncoderConfig
from corr_demo.models.matching.matchers import Matcher
from corr_demo.models.matching.weights import read_matcher
from corr_demo.models.runtime import Runtime

REPAIR = "Building it again from its source repairs it"
_SHARDS_CHECKED = 200  # each costs a read from the disk, so a larger gallery is sampled


class DiskGallery(Gallery):
    """A gallery in a folder. It reads or maps every file at once, since a later build may delete them."""

    def __init__(
        self, folder: Path, manifest: Manifest, config: EncoderConfig, runtime: Runtime, encoder: Encoder | None = None
    ) -> None:
        """`encoder` is one with the manifest's fingerprint, if its networks are loaded already."""
        self.folder, self.manifest, self.path = folder, manifest, partial(file_path, folder)
        self.fingerprint, self.edition = manifest.fingerprint, digest(manifest.serialise())
        manifest.check(folder)
        make_matcher = read_matcher(self.path("matcher", manifest.matcher))
        weights = np.memmap(self.path("backbone", manifest.backbone), mode="r").data if manifest.backbone else None
        credits = self.path("credits", manifest.credits).read_bytes() if manifest.credits else b""
        shards = [load_shard(folder, name, patches=manifest.patches) for name in manifest.shards]
        checksums = [
            Checksums.load(folder, name, shard, recorded=manifest.has_checksums)
            for name, shard in zip(manifest.shards, shards, strict=True)
        ]
        # Some programs give a copy its full size at once, so one that was cut short ends in zeros.
        for each in checksums[:: len(shards) // _SHARDS_CHECKED + 1]:
            if parts := each.damaged_parts(each.photos - 1):
                raise ValueError(f"a file in {min(parts)} was only partly copied, or has been changed")

        def load_matcher(runtime: Runtime) -> Matcher:
            matcher = make_matcher(runtime)
            _check_weights(folder, matcher.backbone_sha256, manifest.matcher_backbone_sha256)
            return matcher

        index, encoder = read_index(folder, manifest.index), encoder or config.make(runtime, load_matcher, weights)
        photos = PhotoStore(shards, index.rows, encoder, [partial(_check_row, each) for each in checksums])
        super().__init__(index, photos, credits.decode("utf-8-sig", "replace"), read_edits(folder, manifest))
        self._holds_vectors = not manifest.searches
        if manifest.searches and can_compress():
            from corr_demo.gallery.compression import CompressedIndex

            self.searches = {key: CompressedIndex(self.path("search", name)) for key, name in manifest.searches.items()}
            if not index.searched and any(len(each) != len(self) for each in self.searches.values()):
                raise ValueError("its search index is of other photos")
        _ = self.embeddings  # so that damage to them shows now

    def load_networks(self) -> None:
        _check_weights(self.folder, self.encoder.backbone_sha256, self.manifest.backbone_sha256)


def on_disk(gallery: Gallery) -> DiskGallery:
    """Return the gallery for work that needs its files, or raise if it is in memory."""
    if not isinstance(gallery, DiskGallery):
        raise CorrDemoError("This needs a gallery in a folder, and this one is in memory")
    return gallery


def _check_row(checksums: Checksums, key: str, row: int) -> None:
    if not checksums.is_intact(key, row):  # a visitor may see this message, so it has no path
        raise DamagedGalleryError(f"The gallery is damaged: a file in {part_with(key)} has been changed. {REPAIR}")


def _check_weights(folder: Path, loaded_sha256: str, recorded_sha256: str) -> None:
    if loaded_sha256 != recorded_sha256:
        raise CorrDemoError(
            f"The gallery {folder} was built with other pretrained weights ({recorded_sha256:.12}) than "
            f"this machine has ({loaded_sha256:.12}); build it again"
        )
