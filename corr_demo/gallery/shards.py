"""A shard: the tensors of a run of photos."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched, islice

import numpy as np
import torch
from torch import Tensor

from corr_demo.common.threads import in_parallel
from corr_demo.images.framing import Frame
from corr_demo.images.photos import DISPLAY_SIDE, Photo
from corr_demo.models.encoders import Encoder, Features

SHARD_PHOTOS = 256
_MOST_SHORT_SHARDS = 8  # each addition leaves one
_MOST_ENLARGEMENT = 2.5
PATCH_KEYS = frozenset({"patches", "scales", "attention", "descriptions"})
"""What a gallery may leave out, and compute when it is needed."""

Shard = dict[str, Tensor]
Place = tuple[Shard, int]
"""A place is a shard and a row in it."""


def jpeg_at(place: Place) -> bytes:
    shard, row = place
    start, end = shard["offsets"][row : row + 2].tolist()
    return shard["jpegs"][start:end].numpy().tobytes()


def sha256_at(place: Place) -> str:
    """Return the hash of the photo's original file."""
    shard, row = place
    return shard["sha256"][row].numpy().tobytes().hex()


def hashes_in(shard: Shard) -> list[str]:
    return shard["sha256"].numpy().tobytes().hex(" ", shard["sha256"].shape[1]).split()


def shards_to_keep(held: Mapping[str, list[str]], wanted: Collection[str], short: int) -> dict[str, list[str]]:
    """Choose the shards, given each one's hashes by its name, that hold only wanted photos and no photo twice.

    If many of those have fewer than `short` photos, they are left out too, so that they are merged.
    """
    missing, whole = set(wanted), {}
    # Longest first, so that a merged shard wins over the parts that a crash may have left beside it.
    for name in sorted(held, key=lambda name: -len(held[name])):
        if missing.issuperset(held[name]):
            whole[name] = held[name]
            missing.difference_update(held[name])
    long = {name: hashes for name, hashes in whole.items() if len(hashes) >= short}
    return long if len(whole) - len(long) > _MOST_SHORT_SHARDS else whole


def encode_shards(encoder: Encoder, photos: Iterable[tuple[str, Photo]], *, patches: bool = True) -> Iterator[Shard]:
    """Run the networks over photos, each given with the hash of its content."""
    remaining = iter(photos)
    while shard := _encode_shard(encoder, islice(remaining, SHARD_PHOTOS), patches):
        yield shard


@torch.inference_mode()
def _encode_shard(encoder: Encoder, photos: Iterable[tuple[str, Photo]], patches: bool) -> Shard | None:
    jpegs, columns = [], defaultdict(list)
    for batch in batched(photos, encoder.runtime.batch_size):
        hashes, decoded = zip(*batch, strict=True)
        frames, features = encoder.encode(decoded, "target", describe=patches)
        found = stored(features)
        for row, photo in enumerate(decoded):
            if photo.focus:
                seen = photo, frames[row], features.of(slice(row, row + 1))
                frames[row], moved = encoder.reframe(np.array(photo.focus), *seen, patches, "target")
                for key, values in stored(moved).items():
                    found[key][row] = values[0]
        jpegs += in_parallel(_display_copy, decoded, frames)
        found |= {
            "sha256": _byte_tensor(bytes.fromhex("".join(hashes))).view(len(hashes), -1),
            "sizes": torch.tensor([photo.size for photo in decoded]),
        }
        if encoder.finds_subject:
            found["frames"] = torch.tensor([frame.box for frame in frames], dtype=torch.float64)
        for key in _kept(found, patches):
            columns[key].append(found[key].cpu())
    return with_jpegs({key: torch.cat(values) for key, values in columns.items()}, jpegs) if jpegs else None


def _display_copy(photo: Photo, frame: Frame) -> bytes:
    """The smaller the frame, the larger the copy, so that close-ups of its boxes are sharp."""
    start, end = frame.corners
    return photo.display_jpeg(round(DISPLAY_SIDE * min(max(photo.size) / max(end - start), _MOST_ENLARGEMENT)))


def repack(places: Sequence[Place], *, patches: bool) -> Shard:
    """Make a shard of photos that other shards hold."""
    columns = {key: torch.stack([shard[key][row] for shard, row in places]) for key in _kept(places[0][0], patches)}
    return with_jpegs(columns, [jpeg_at(place) for place in places])


def with_jpegs(columns: dict[str, Tensor], jpegs: Sequence[bytes]) -> Shard:
    return columns | {"jpegs": _byte_tensor(b"".join(jpegs)), "offsets": torch.tensor([0, *map(len, jpegs)]).cumsum(0)}


def stored(features: Features) -> dict[str, Tensor]:
    """Round the features as a gallery keeps them."""
    columns = {"embeddings": features.embeddings.half()}
    if features.descriptions is not None:
        columns["descriptions"] = features.descriptions.half()
    if features.attention is None:
        return columns | {"patches": features.patches.half()}
    # There are many more of these patches, so each value gets only a byte.
    scales = (features.patches.abs().amax(1, keepdim=True) / 127).clamp_min(1e-12)
    patches = (features.patches / scales).round().to(torch.int8)
    return columns | {"patches": patches, "scales": scales, "attention": features.attention}


def _kept(columns: dict[str, Tensor], patches: bool) -> list[str]:
    return sorted(columns.keys() - {"jpegs", "offsets"} - (frozenset() if patches else PATCH_KEYS))


def _byte_tensor(content: bytes) -> Tensor:
    return torch.tensor(np.frombuffer(content, np.uint8))
