"""A shard: the tensors of a run of photos."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from corr_demo.classify.methods import METHODS
from corr_demo.common.batching import batched, in_parallel
from corr_demo.images.photos import Photo
from corr_demo.models.encoders import Encoder, Features
from corr_demo.models.runtime import photos_at_once

SHARD_PHOTOS = 256
PATCH_KEYS = frozenset({"patches", "scales", "attention", "descriptions"})
"""What a gallery may leave out, and compute when it is needed."""

Shard = dict[str, Tensor]
Place = tuple[Shard, int]
"""A shard, and a row in it."""


def jpeg_at(place: Place) -> bytes:
    shard, row = place
    start, end = shard["offsets"][row : row + 2].tolist()
    return shard["jpegs"][start:end].numpy().tobytes()


def sha256_at(place: Place) -> str:
    """Of the photo's original file."""
    shard, row = place
    return shard["sha256"][row].numpy().tobytes().hex()


def hashes_in(shard: Shard) -> list[str]:
    return [row.tobytes().hex() for row in shard["sha256"].numpy()]


@torch.inference_mode()
def encode_shard(encoder: Encoder, photos: Iterable[tuple[str, Photo]], *, patches: bool) -> Shard | None:
    """Take up to a shard's worth of (content hash, photo)."""
    jpegs, columns = [], defaultdict(list)
    for batch in batched(islice(photos, SHARD_PHOTOS), photos_at_once(encoder.device)):
        hashes, decoded = zip(*batch, strict=True)
        jpegs += in_parallel(Photo.display_jpeg, decoded)
        frames, features = encoder.encode(decoded, "target", METHODS if patches else ["knn"])
        found = stored(features) | {
            "sha256": _byte_tensor(bytes.fromhex("".join(hashes))).view(len(hashes), -1),
            "sizes": torch.tensor([photo.size for photo in decoded]),
        }
        if encoder.recipe.fitted:
            found["frames"] = torch.tensor([frame.box for frame in frames], dtype=torch.float64)
        for key in _kept(found, patches):
            columns[key].append(found[key].cpu())
    return with_jpegs({key: torch.cat(values) for key, values in columns.items()}, jpegs) if jpegs else None


def repack(places: Sequence[Place], *, patches: bool) -> Shard:
    """A shard of photos that other shards hold."""
    columns = {key: torch.stack([shard[key][row] for shard, row in places]) for key in _kept(places[0][0], patches)}
    return with_jpegs(columns, [jpeg_at(place) for place in places])


def with_jpegs(columns: dict[str, Tensor], jpegs: Sequence[bytes]) -> Shard:
    return columns | {"jpegs": _byte_tensor(b"".join(jpegs)), "offsets": torch.tensor([0, *map(len, jpegs)]).cumsum(0)}


def stored(features: Features) -> dict[str, Tensor]:
    """Rounded as a gallery keeps them."""
    columns = {"embeddings": features.embeddings.half()}
    if features.descriptions is not None:
        columns["descriptions"] = features.descriptions.half()
    if features.attention is None:
        return columns | {"patches": features.patches.half()}
    scales = (features.patches.abs().amax(1, keepdim=True) / 127).clamp_min(1e-12)  # so many patches get a byte a value
    patches = (features.patches / scales).round().to(torch.int8)
    return columns | {"patches": patches, "scales": scales, "attention": features.attention}


def _kept(columns: dict[str, Tensor], patches: bool) -> list[str]:
    return sorted(columns.keys() - {"jpegs", "offsets"} - (frozenset() if patches else PATCH_KEYS))


def _byte_tensor(content: bytes) -> Tensor:
    return torch.tensor(np.frombuffer(content, np.uint8))
