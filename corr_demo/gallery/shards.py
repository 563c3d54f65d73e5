"""Turning a run of photos into the tensors of one shard."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from corr_demo.encoder import Encoder, embedding
from corr_demo.images import Photo

SHARD_PHOTOS = 256
_BATCH_PHOTOS = 8


@torch.inference_mode()
def encode_shard(
    encoder: Encoder, photos: Iterable[tuple[str, Photo]]
) -> tuple[list[str], dict[str, dict[str, Tensor]]] | None:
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
        patches = encoder.patches(decoded)
        computed = {
            "embeddings": embedding(patches),
            "patches": patches,
            "descriptions": encoder.descriptions(decoded, "target"),
        }
        for key, values in computed.items():
            features[key].append(values.half().cpu())
    if not hashes:
        return None
    return hashes, {
        "patches": {key: torch.cat(features[key]) for key in ("embeddings", "patches")},
        "descriptions": {"descriptions": torch.cat(features["descriptions"])},
        "photos": {
            "sha256": _byte_tensor(bytes.fromhex("".join(hashes))).view(len(hashes), -1),
            "sizes": torch.tensor(sizes),
            "jpegs": _byte_tensor(b"".join(jpegs)),
            "offsets": torch.tensor([0, *map(len, jpegs)]).cumsum(0),
        },
    }


def _byte_tensor(content: bytes) -> Tensor:
    return torch.tensor(np.frombuffer(content, np.uint8))
