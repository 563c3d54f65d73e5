"""Classifies test photos, resuming from where an earlier run stopped."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from itertools import batched
from pathlib import Path
from time import perf_counter

from PIL import Image

from corr_demo.classify.groups import least_copy_cosine
from corr_demo.common.threads import in_parallel
from corr_demo.datasets.files import PROGRESS_FILE
from corr_demo.datasets.keypoints import AnnotatedPhoto
from corr_demo.datasets.photos import LabelledPhoto, content_hashes, readable_photos
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.corruptions import Corruption
from corr_demo.evaluation.journal import Journal
from corr_demo.evaluation.parts import same_parts
from corr_demo.evaluation.table import Answer, Results, Row
from corr_demo.evaluation.variants import SeenBatch, Variant, outcomes
from corr_demo.explainer import Explainer
from corr_demo.queries import Batch


def claim_folder(out: Path) -> Path:
    """Make the folder for a run's files. Refuse one that has files in it but was not made by an earlier run."""
    if out.exists() and not (out / PROGRESS_FILE).is_file() and (out.is_file() or any(out.glob("[!.]*"))):
        raise CorrDemoError(f"{out} exists and holds something else; choose a new folder for the results")
    out.mkdir(parents=True, exist_ok=True)
    return out


@dataclass(frozen=True)
class Run:
    explainer: Explainer
    purpose: str  # keeps commands' answers apart: a sweep shares work, so its timings would mislead `evaluate`
    folder: Path | None = None  # where its progress is kept
    corruption: Corruption = field(default_factory=Corruption)
    birds: Mapping[str, AnnotatedPhoto] = field(default_factory=dict)
    one_by_one: bool = False  # gives exactly the answers of `explain`; a batch may round differently

    def results(self, truths: Mapping[LabelledPhoto, tuple[str, ...]], variants: Sequence[Variant]) -> Results:
        """Return each variant's rows. Photos that cannot be read are named on standard error, and get no row."""
        for variant in variants:
            self.explainer.check(variant.settings)
        hashes = dict(content_hashes(list(truths)))
        # An annotated photo's answer depends on its keypoints too, and those are looked up by its name.
        keys = {photo: each + photo.source if photo.source in self.birds else each for photo, each in hashes.items()}
        known = {variant: self.journal.read(variant) for variant in variants}
        unfinished = [each for each in variants if not known[each].keys() >= set(keys.values())]
        left = [photo for photo, key in keys.items() if any(key not in known[each] for each in unfinished)]
        if len(left) < len(keys):
            print(f"{len(keys) - len(left)} of {len(keys)} photos were already answered", file=sys.stderr)
        for photos, answers in self._answer(left, unfinished, hashes):
            new = {
                variant: {keys[photo]: asdict(answer) for photo, answer in zip(photos, some, strict=True)}
                for variant, some in answers.items()
            }
            self.journal.write(new.items())
            for variant, some in new.items():
                known[variant] |= some
        done = [photo for photo, key in keys.items() if all(key in each for each in known.values())]
        return {
            variant.name: [
                Row(**answers[keys[photo]], image=photo.source, truths=truths[photo], sha256=hashes[photo])
                for photo in done
            ]
            for variant, answers in known.items()
        }

    @cached_property
    def journal(self) -> Journal:
        gallery = self.explainer.gallery
        software = [version("corr-demo"), repr(gallery.encoder.runtime)]
        return Journal(self.folder, [software, self.purpose, self.explainer.edition, self.corruption])

    def _answer(
        self, photos: Sequence[LabelledPhoto], variants: Sequence[Variant], hashes: Mapping[LabelledPhoto, str]
    ) -> Iterator[tuple[Sequence[LabelledPhoto], dict[Variant, list[Answer]]]]:
        if not photos:
            return
        methods = [each.method for each in variants]
        self.explainer.embed(Image.new("RGB", (1, 1)), methods=methods)  # load the models before timing starts
        if "linear" in methods:
            _ = self.explainer.classifier.linear
        least, start = least_copy_cosine(self.explainer.gallery.embeddings), perf_counter()
        at_once = 1 if self.one_by_one else self.explainer.gallery.encoder.runtime.batch_size
        for some in batched(readable_photos(photos, "Evaluating", at_once), at_once):
            asked, decoded = zip(*some, strict=True)
            seen = in_parallel(self.corruption, decoded)
            batch = self.explainer.encode(seen, methods)
            batch.features.embeddings.cpu()  # wait for the GPU before reading the clock
            seconds = (perf_counter() - start) / len(some)
            clean = batch if self.corruption == Corruption() else self.explainer.encode(decoded, ["knn"])
            originals = self._originals(clean, [hashes[each] for each in asked], least)
            found = outcomes(self.explainer, SeenBatch(batch, seen, [each.source for each in asked]), variants)
            answers = {
                variant: [
                    Answer(
                        label=each.result.label,
                        confidence=each.result.confidence,
                        familiarity=each.result.familiarity,
                        unfamiliar=each.result.unfamiliar,
                        label_by_boxes=each.label_by_boxes,
                        neighbors=[neighbor.source for neighbor in each.result.neighbors],
                        same_parts=same_parts(each.result, photo.source, self.birds),
                        duplicate_of=original,
                        network_seconds=seconds,
                        seconds=each.seconds,
                    )
                    for each, photo, original in zip(own, asked, originals, strict=True)
                ]
                for variant, own in found.items()
            }
            yield asked, answers
            start = perf_counter()

    def _originals(self, batch: Batch, hashes: Sequence[str], least: float) -> list[str | None]:
        gallery = self.explainer.gallery
        cosines, nearest = (each[:, 0].tolist() for each in gallery.embeddings.nearest(batch.features.embeddings, 1))
        return [
            gallery.index.sources[photo] if cosine >= least or gallery.photos.sha256(photo) == content else None
            for cosine, photo, content in zip(cosines, nearest, hashes, strict=True)
        ]
