"""Decide whether a build chooses its encoding afresh or keeps the gallery's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from corr_demo.building.choices import Choices
from corr_demo.building.losses import Losses
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.trials import choose_encoding
from corr_demo.datasets.photos import LabelledPhoto
from corr_demo.gallery.shards import Shard
from corr_demo.gallery.writer import GalleryWriter
from corr_demo.models.encoders import Encoder
from corr_demo.models.encoding import Encoding

_MUCH_CHANGE = 1 / 3  # of the gallery's photos


class Suited(NamedTuple):
    recipe: Recipe
    changes: int | None  # as in the manifest
    whole_photo: float | None = None  # an earlier build's, if it is kept
    was_chosen_now: bool = False
    shards: Sequence[Shard] = ()  # of the photos that it was tried on


def suit(choices: Choices, encoder: Encoder, hashes: Mapping[LabelledPhoto, str], losses: Losses) -> Suited:
    """Keep the earlier choice unless much has changed since. `encoder` is the one that the gallery has now."""
    recipe, changes = choices.recipe.with_encoding(encoder.config.encoding), choices.changes
    if changes is not None:
        now = {(content, photo.label) for photo, content in hashes.items()}
        changes += len(now.symmetric_difference((each.content, each.label) for each in losses.held))
    # A photo that cannot be read could not be embedded in another way.
    if losses.kept_unread or (changes is not None and changes <= _MUCH_CHANGE * len(hashes)):
        return Suited(recipe, changes, choices.whole_photo)
    unfocused = {photo: content for photo, content in hashes.items() if not photo.focus}  # as queries mostly are
    if trial := choose_encoding(recipe, encoder, unfocused, choices.fixed_encoding, quiet=False):
        return Suited(recipe.with_encoding(trial.encoding), 0, None, True, trial.shards)
    usual = Encoding(**choices.fixed_encoding) if recipe.encoder.encoding else None  # apart from what the owner fixed
    return Suited(recipe.with_encoding(usual), None)


def encoder_of_leftovers(choices: Choices, encoder: Encoder, writer: GalleryWriter) -> Encoder:
    """Find the encoding of the shards in a folder without a manifest, such as an interrupted build leaves."""
    for encoding in Encoding.every() if encoder.config.encoding else ():
        if asdict(encoding).items() >= choices.fixed_encoding.items():
            other = encoder.configured(encoder.config.with_encoding(encoding))
            writer.fingerprint = other.fingerprint()
            if any(writer.finished_shards(first=())):
                return other
    writer.fingerprint = encoder.fingerprint()
    return encoder
