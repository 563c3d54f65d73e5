"""Building a gallery: every photo goes through the networks here, so that no query has to."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from safetensors.torch import save

from corr_demo.building.choices import settle_choices
from corr_demo.building.incremental import Growth, update_shards
from corr_demo.building.losses import Losses
from corr_demo.classify.fit import fit
from corr_demo.classify.groups import Kinship
from corr_demo.classify.linear import Linear, fit_linear
from corr_demo.classify.scoring.metric_scorer import FittedRanker
from corr_demo.classify.voting.aggregator import class_numbers, suitable_k
from corr_demo.common.digests import digest
from corr_demo.common.hub import is_address
from corr_demo.datasets.photos import LabelledPhoto, content_hashes
from corr_demo.datasets.sources import Source
from corr_demo.errors import CorrDemoError, first_line
from corr_demo.gallery.format import Index, Manifest, load_shard, to_json
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.vectors import SMALL_GALLERY, Vectors
from corr_demo.gallery.writer import Finished, GalleryWriter, check_destination
from corr_demo.models.encoders import Encoder, make_encoder
from corr_demo.models.matching.weights import load_matcher, serialise_matcher
from corr_demo.models.runtime import pick_device
from corr_demo.recipes import Recipe, Settings

_FEWEST_CANDIDATES = 10


@dataclass(frozen=True)
class BuildSummary:
    """What was built. It stands for the gallery's path, so `Explainer.load` takes it."""

    folder: Path
    photos: int
    classes: int
    skipped: int
    n: int
    k: int
    labels: tuple[str, ...]
    embedded: int  # photos that no earlier build had
    removed: int  # and those that it had, and the source has not
    kept_unread: int  # that the source lists but could not read, and that stay as they were
    held_out: int
    accuracy: float | None  # in percent, by EMD on those held out
    unchecked_classes: tuple[str, ...]  # with only one photo or group, which cannot be held out
    compressed: bool
    patches: bool

    def __fspath__(self) -> str:
        return str(self.folder)


def build_gallery(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    recipe: str | None = None,
    backbone: str | os.PathLike[str] | None = None,
    matcher: str | os.PathLike[str] | None = None,
    k: int | Literal["auto"] | None = None,
    compress: bool | None = None,
    patches: bool | None = None,
    allow_removal: bool | Callable[[str], bool] = False,
    device: str | None = None,
) -> BuildSummary:
    """Build a gallery in `out` from class folders, an archive, a table, "hf://owner/name" or "cub".

    The `recipe` is by default `dino-small`, and only a large gallery gets a `compress`ed search. Without `patches`, it
    computes patch features when a query needs them. Unreadable photos are named and skipped.

    A gallery already in `out` keeps every option that is left out, and any photo that has become unreadable. If it
    would lose a class or more than a few photos, the build stops, unless `allow_removal` is true. That may also be a
    function, which is told what would go and answers whether it may.
    """
    if is_address(os.fspath(out)):
        raise CorrDemoError("A gallery is built in a local folder, which `corr-demo publish` can then upload")
    out = Path(out).expanduser()
    try:
        previous = check_destination(out)
        choices = settle_choices(
            out, previous, recipe=recipe, backbone=backbone, matcher=matcher, k=k, compress=compress, patches=patches
        )
        chosen, weights, k, compress = choices.recipe, choices.weights, choices.k, choices.compress
        listed = Source(source, "train")
        credits = listed.credits()
        _settings(listed.photos, chosen, k, to_the_letter=True)  # what can fail here fails before the long wait

        where = pick_device(device)
        loaded = load_matcher(choices.matcher, where)
        encoder = make_encoder(chosen, lambda: loaded, where, weights)
        matcher_file = serialise_matcher(loaded)
        networks = [encoder.backbone_sha256, digest(matcher_file), loaded.backbone_sha256]
        fingerprint = digest(to_json([*networks, chosen.short_side, chosen.crop, chosen.grid]))

        print(listed.summary(), file=sys.stderr)
        with GalleryWriter(out, fingerprint, patches=choices.patches) as writer:
            confirm = allow_removal if callable(allow_removal) else lambda _: allow_removal
            losses = Losses(out, check_destination(out), confirm)  # read again, now that no other build can change it
            finished = list(writer.finished_shards(first=previous.shards if previous else ()))
            if losses.held and not (previous or finished or recipe):
                raise CorrDemoError(
                    f"{out} has no readable manifest, and was not built with the default options; pass its --recipe "
                    "and any others again"
                )
            shards, rows, embedded = _update(listed.photos, finished, losses, encoder, writer)
            settings, index = _settings(list(rows), chosen, k, to_the_letter=recipe is not None), _index(rows)
            opened = [load_shard(out, name, patches=writer.patches) for name in shards]
            store = PhotoStore(opened, index.rows, chosen, where, lambda: encoder)
            searched = {"embeddings": Vectors(store.embeddings, len(store))}
            kinship = Kinship.find(searched["embeddings"], class_numbers(index.labels), index.groups)
            fitted, ranker = fit(store, searched["embeddings"], index.labels, kinship, settings, k, encoder)
            metric = None
            if isinstance(ranker, FittedRanker):
                metric, searched["metric"] = writer.add("metric", save(ranker.tensors)), ranker.vectors
            linear = Linear.for_classes(
                dict.fromkeys(index.labels), encoder, partial(fit_linear, searched["embeddings"], kinship.classes)
            )
            compressed = len(store) > SMALL_GALLERY if compress is None else compress
            writer.commit(
                Manifest(
                    recipe=chosen,
                    fingerprint=fingerprint,
                    backbone_sha256=encoder.backbone_sha256,
                    matcher_name=loaded.name,
                    matcher_backbone_sha256=loaded.backbone_sha256,
                    matcher=writer.add("matcher", matcher_file),
                    index=writer.add("index", index.serialise()),
                    fitted=writer.add("fitted", to_json(asdict(fitted))),
                    metric=metric,
                    credits=writer.add("credits", credits.encode()) if credits else None,
                    shards=shards,
                    searches=add_searches(searched, writer) if compressed else {},
                    compress=compress,
                    patches=writer.patches,
                    linear=None if linear.is_networks_own else writer.add("linear", save({"matrix": linear.matrix})),
                    backbone=writer.add("backbone", weights) if weights else None,
                    k=None if k is None else fitted.settings.k,
                )
            )
    except OSError as error:
        raise CorrDemoError(
            f"Cannot build {out}: {first_line(error)} ({error.filename or out}). "
            "Nothing is lost, and the same command will go on from here"
        ) from error
    return BuildSummary(
        out,
        photos=len(rows),
        classes=len(set(index.labels)),
        skipped=len(listed.photos) - len(rows),
        n=fitted.settings.n,
        k=fitted.settings.k,
        labels=tuple(dict.fromkeys(index.labels)),
        embedded=embedded,
        removed=losses.removed,
        kept_unread=losses.kept_unread,
        held_out=fitted.held_out,
        accuracy=fitted.accuracy,
        unchecked_classes=kinship.unchecked(index.labels),
        compressed=compressed,
        patches=writer.patches,
    )


def _update(
    photos: Sequence[LabelledPhoto],
    finished: Sequence[Finished],
    losses: Losses,
    encoder: Encoder,
    writer: GalleryWriter,
) -> Growth:
    embedded = {content for each in finished for content in each.intact}
    hashes = losses.keep_unreadable(dict(content_hashes(photos)), embedded)
    losses.check(hashes)
    growth = update_shards(hashes, finished, encoder, writer)
    losses.check({photo: hashes[photo] for photo in growth.rows})  # a drive can go while its photos are embedded
    return growth


def add_searches(searched: dict[str, Vectors], writer: GalleryWriter) -> dict[str, str]:
    from corr_demo.gallery.compression import compress

    return {name: writer.add("search", compress(vectors)) for name, vectors in searched.items()}


def _index(rows: dict[LabelledPhoto, int]) -> Index:
    # Numbers, since a group's name may be a patient's or a site's.
    groups = class_numbers(photo.group or row for photo, row in rows.items()).tolist()
    return Index(
        [photo.source for photo in rows],
        [photo.label for photo in rows],
        list(rows.values()),
        groups if any(photo.group for photo in rows) else None,
    )


def _settings(photos: Sequence[LabelledPhoto], recipe: Recipe, k: int | None, *, to_the_letter: bool) -> Settings:
    """The recipe's settings, as far as the gallery's size allows. A fitted recipe goes on to choose its own k."""
    labels, settings = [photo.label for photo in photos], recipe.settings
    if len(classes := set(labels)) < 2:
        found = f"only {min(classes)!r}" if classes else "none"
        raise CorrDemoError(f"A gallery needs readable photos of at least 2 classes, and this source has {found}")
    n, suited = min(settings.n, len(labels)), suitable_k(labels, settings.k)
    if k is not None and k > n:
        raise CorrDemoError(
            f"k ({k}) cannot exceed the {n} candidates that this gallery offers; pass a lower --k, or auto"
        )
    if recipe.fitted:
        return settings.replace(n=n, k=min(settings.k, n) if k is None else k)
    if n < settings.n or (suited < settings.k and not to_the_letter):
        k = min(suited, n) if k is None else k
        # A long list of candidates would be mostly other classes. Few voters also tie often, and the folders' order
        # is no reason to win.
        return settings.replace(n=min(n, max(2 * k, _FEWEST_CANDIDATES)), k=k, ties="rank")
    return settings.replace(k=k)
