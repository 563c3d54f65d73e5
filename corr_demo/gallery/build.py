"""Building a gallery: every photo goes through the networks here, and never again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from safetensors.torch import save
from tqdm import tqdm

from corr_demo.bundled import MATCHER_WEIGHTS
from corr_demo.digests import digest, file_digest
from corr_demo.encoder import Encoder, make_encoder
from corr_demo.errors import CorrDemoError, choose, first_line
from corr_demo.gallery.fitting.fit import fit_paper, fit_recipe
from corr_demo.gallery.format import Index, Manifest, to_json
from corr_demo.gallery.shards import encode_shard
from corr_demo.gallery.sources import LabelledPhoto, list_photos, read_credits, readable_photos
from corr_demo.gallery.store import PhotoStore
from corr_demo.gallery.writer import GalleryWriter, check_destination
from corr_demo.hardware import pick_device
from corr_demo.matching.weights import load_matcher, serialise_matcher
from corr_demo.recipes import DINO_SMALL, RECIPES, Recipe, Settings
from corr_demo.vote import suitable_k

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

    def __fspath__(self) -> str:
        return str(self.folder)


def build_gallery(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    recipe: str | None = None,
    backbone: str | None = None,
    matcher: str | os.PathLike[str] | None = None,
    k: int | None = None,
    device: str | None = None,
) -> BuildSummary:
    """Build a gallery in `out` from a folder of class folders, or from CUB's training split.

    The `recipe` is by default `dino-small`, or that of the gallery already in `out`. Unreadable photos are named and
    skipped.
    """
    if os.fspath(out).startswith("hf:"):
        raise CorrDemoError("A gallery is built in a local folder, which can then be uploaded to the Hub")
    source, out = Path(source).expanduser(), Path(out).expanduser()
    try:
        previous = check_destination(out)
        chosen = choose("recipe", recipe or (previous.recipe if previous else DINO_SMALL).name, RECIPES)
        chosen = replace(chosen, backbone=backbone or chosen.backbone)
        listed, credits = list_photos(source, "train"), read_credits(source)
        _settings(listed, chosen, k, to_the_letter=True)  # what can fail for the listing fails before the long wait

        where = pick_device(device)
        loaded = load_matcher(Path(matcher or MATCHER_WEIGHTS).expanduser(), where)
        encoder = make_encoder(chosen, lambda: loaded, where)
        matcher_file = serialise_matcher(loaded)
        networks = [encoder.backbone_sha256, digest(matcher_file), loaded.backbone_sha256]
        fingerprint = digest(to_json([*networks, chosen.short_side, chosen.crop, chosen.grid]))
        writer = GalleryWriter(out, fingerprint)

        shards, rows = _write_shards(listed, encoder, writer)
        kept = list(rows)
        settings = _settings(kept, chosen, k, to_the_letter=recipe is not None)
        index = Index([photo.source for photo in kept], [photo.label for photo in kept], list(rows.values()))
        store = PhotoStore.open(out, shards, index.rows, chosen, where)
        if chosen.fitted:
            fitted, ranker = fit_recipe(store, index.labels, settings, k, encoder)
            metric = writer.add("metric", save(ranker.to_tensors()))
        else:
            fitted, metric = fit_paper(store.embeddings(), index.labels, settings), None
        writer.commit(
            Manifest(
                recipe=chosen,
                fingerprint=fingerprint,
                backbone_sha256=encoder.backbone_sha256,
                matcher_name=loaded.name,
                matcher_backbone_sha256=loaded.backbone_sha256,
                matcher=writer.add("matcher", matcher_file),
                index=writer.add("index", to_json(asdict(index))),
                fitted=writer.add("fitted", to_json(asdict(fitted))),
                metric=metric,
                credits=writer.add("credits", credits.encode()) if credits else None,
                shards=shards,
            )
        )
    except OSError as error:
        raise CorrDemoError(f"Cannot build {out}: {first_line(error)} ({error.filename or out})") from error
    skipped = len(listed) - len(kept)
    return BuildSummary(out, len(kept), len(set(index.labels)), skipped, fitted.settings.n, fitted.settings.k)


def _settings(photos: Sequence[LabelledPhoto], recipe: Recipe, k: int | None, *, to_the_letter: bool) -> Settings:
    """The recipe's settings, as far as the gallery's size allows. A fitted recipe goes on to choose its own k."""
    labels, settings = [photo.label for photo in photos], recipe.settings
    if (classes := len(set(labels))) < 2:
        raise CorrDemoError(f"A gallery needs readable photos of at least 2 classes, and this source has {classes}")
    n, suited = min(settings.n, len(labels)), suitable_k(labels, settings.k)
    if k is not None and k > n:
        raise CorrDemoError(f"k ({k}) cannot exceed the {n} candidates that this gallery offers")
    if recipe.fitted:
        return settings.replace(n=n, k=min(settings.k, n) if k is None else k)
    if n < settings.n or (suited < settings.k and not to_the_letter):
        k = min(suited, n) if k is None else k
        # A long list of candidates would be mostly other classes. Few voters also tie often, and the folders' order
        # is no reason to win.
        return settings.replace(n=min(n, max(2 * k, _FEWEST_CANDIDATES)), k=k, ties="rank")
    return settings.replace(k=k)


def _write_shards(
    photos: Sequence[LabelledPhoto], encoder: Encoder, writer: GalleryWriter
) -> tuple[list[str], dict[LabelledPhoto, int]]:
    """Embed what no shard holds yet. Returns the shards' names, and each readable photo's row in them."""
    hashes = dict(_content_hashes(photos))
    pending = {content: photo for photo, content in hashes.items()}
    shards = {}
    for name, held in writer.finished_shards():
        if pending.keys() >= set(held):  # a shard with a removed photo is made again, so that no copy stays behind
            shards[name] = held
            for content in held:
                del pending[content]
    decoded = ((hashes[labelled], photo) for labelled, photo in readable_photos(list(pending.values()), "Embedding"))
    while shard := encode_shard(encoder, decoded):
        shards[writer.add_shard(*shard)] = shard[0]
    rows = {content: row for row, content in enumerate(content for held in shards.values() for content in held)}
    return list(shards), {photo: rows[content] for photo, content in hashes.items() if content in rows}


def _content_hashes(photos: Sequence[LabelledPhoto]) -> Iterator[tuple[LabelledPhoto, str]]:
    for photo in tqdm(photos, "Scanning", unit="photo", delay=1):
        try:
            yield photo, file_digest(photo.path)
        except OSError:
            yield photo, photo.source  # no hash; reading it as a photo will say why
