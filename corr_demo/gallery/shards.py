"""Turning a run of photos into the tensors of one shard."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from corr_demo.encoder import Encoder, Features
from corr_demo.framing import Frame
from corr_demo.gallery.store import PhotoStore, Place, jpeg_at
from corr_demo.images import Photo
from corr_demo.methods import METHODS

SHARD_PHOTOS = 256
_BATCH_PHOTOS = 8

Parts = dict[str, dict[str, Tensor]]
"""The tensors of each of a shard's files."""


@torch.inference_mode()
def encode_shard(encoder: Encoder, photos: Iterable[tuple[str, Photo]]) -> tuple[list[str], Parts] | None:
    """Take up to a shard's worth of (content hash, photo); return their hashes and each file's tensors."""
    remaining = islice(photos, SHARD_PHOTOS)
    hashes: list[str] = []
    jpegs: list[bytes] = []
    sizes: list[tuple[int, int]] = []
    features = defaultdict(list)
    while batch := dict(islice(remaining, _BATCH_PHOTOS)):
        decoded = list(batch.values())
        hashes += batch
        jpegs += [photo.display_jpeg() for photo in decoded]
        sizes += [photo.size for photo in decoded]
        for key, values in _stored(*encoder.encode(decoded, "target", METHODS)).items():
            features[key].append(values.cpu())
    if not hashes:
        return None
    columns = {key: torch.cat(values) for key, values in features.items()}
    sha256 = _byte_tensor(bytes.fromhex("".join(hashes))).view(len(hashes), -1)
    return hashes, _parts(columns | {"sha256": sha256, "sizes": torch.tensor(sizes)}, jpegs)


def repack(places: Sequence[Place]) -> Parts:
    """A shard of photos that other shards hold."""
    keys = places[0][0].keys() - {"jpegs", "offsets"}
    columns = {key: torch.stack([shard[key][row] for shard, row in places]) for key in sorted(keys)}
    return _parts(columns, [jpeg_at(place) for place in places])


def _parts(columns: dict[str, Tensor], jpegs: Sequence[bytes]) -> Parts:
    return {
        "descriptions": {"descriptions": columns.pop("descriptions")},
        "photos": {
            "sha256": columns.pop("sha256"),
            "sizes": columns.pop("sizes"),
            "jpegs": _byte_tensor(b"".join(jpegs)),
            "offsets": torch.tensor([0, *map(len, jpegs)]).cumsum(0),
        },
        "patches": columns,
    }


def store_of(photo: Photo, encoder: Encoder) -> PhotoStore:
    """One photo, just as a gallery would hold it."""
    shard = encode_shard(encoder, iter([("00", photo)]))
    assert shard is not None
    return PhotoStore([(dict(ChainMap(*shard[1].values())), 0)], encoder.recipe, encoder.device)


def _stored(frames: list[Frame], features: Features) -> dict[str, Tensor]:
    stored = {key: values.half() for key, values in features._asdict().items() if values is not None}
    if features.attention is not None:  # a fitted recipe, whose many patches get a byte a value
        scales = (features.patches.abs().amax(1, keepdim=True) / 127).clamp_min(1e-12)
        stored |= {
            "patches": (features.patches / scales).round().to(torch.int8),
            "scales": scales,
            "attention": features.attention,
            "frames": torch.tensor([frame.box for frame in frames], dtype=torch.float64),
        }
    return stored


def _byte_tensor(content: bytes) -> Tensor:
    return torch.tensor(np.frombuffer(content, np.uint8))
