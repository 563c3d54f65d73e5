"""Update a gallery's shards to match its source, embedding only the photos that no shard holds yet."""

import sys
from collections.abc import Collection, Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from corr_demo.datasets.photos import LabelledPhoto, readable_photos
from corr_demo.gallery import shards as shard_making
from corr_demo.gallery.shards import Place, Shard, encode_shards, hashes_in, repack, shards_to_keep
from corr_demo.gallery.writer import FinishedShard, GalleryWriter
from corr_demo.models.encoders import Encoder


class ShardUpdate(NamedTuple):
    shards: list[str]
    rows: dict[LabelledPhoto, int]  # each readable photo's row, numbered across all shards
    embedded: int
    skipped: int


def update_shards(
    hashes: Mapping[LabelledPhoto, str],
    finished: Sequence[FinishedShard],
    tried: Sequence[Shard],
    encoder: Encoder,
    writer: GalleryWriter,
) -> ShardUpdate:
    """Store the photos, whose `hashes` are of their content. The `finished` and the `tried` shards are reused."""
    wanted = {content: photo for photo, content in hashes.items()}
    before = {content for each in finished for content in each.intact}
    if damaged := {content for each in finished for content in each.hashes if content in wanted} - before:
        print(f"The gallery is damaged in {len(damaged)} of its photos, which are embedded again", file=sys.stderr)
    shards = _reuse(wanted.keys(), finished, writer)
    ready = {content: (shard, row) for shard in tried for row, content in enumerate(hashes_in(shard))}
    shards |= _repacked({content: place for content, place in ready.items() if content not in before}, writer)
    new = [photo for content, photo in wanted.items() if content not in before and content not in ready]
    decoded = (
        (hashes[labelled], photo) for labelled, photo in readable_photos(new, "Embedding", encoder.runtime.batch_size)
    )
    for shard in encode_shards(encoder, decoded, patches=writer.patches):
        shards[writer.add_shard(shard)] = hashes_in(shard)
    rows = {content: row for row, content in enumerate(content for held in shards.values() for content in held)}
    unread_copies = [photo for photo, content in hashes.items() if content not in rows and wanted[content] != photo]
    list(readable_photos(unread_copies, "Checking"))  # this reports every copy of an unreadable photo
    kept = {photo: rows[content] for photo, content in hashes.items() if content in rows}
    return ShardUpdate(list(shards), kept, len(rows.keys() - before), len(hashes) - len(kept))


def _reuse(wanted: Collection[str], finished: Sequence[FinishedShard], writer: GalleryWriter) -> dict[str, list[str]]:
    """Keep or repack earlier shards so that they hold only wanted photos. Return each one's hashes by its name.

    A shard with a removed photo is rewritten, so that no copy of that photo stays behind.
    """
    usable = {
        each.name: each
        for each in finished
        if len(each.intact) == len(each.hashes) and ("patches" in each.shard) == writer.patches
    }
    whole = shards_to_keep({name: each.hashes for name, each in usable.items()}, wanted, shard_making.SHARD_PHOTOS)
    for name in whole:
        writer.add_checksums(name, usable[name].shard)  # formats 1 to 4 have none yet
    missing, finished = set(wanted).difference(*whole.values()), sorted(finished, key=lambda each: -len(each.hashes))
    places: dict[str, Place] = {
        content: (each.shard, row) for each in finished for content, row in each.intact.items() if content in missing
    }
    return whole | _repacked(places, writer)


def _repacked(places: Mapping[str, Place], writer: GalleryWriter) -> dict[str, list[str]]:
    return {
        writer.add_shard(repack([places[content] for content in some], patches=writer.patches)): list(some)
        for some in batched(places, shard_making.SHARD_PHOTOS)
    }
