"""Measures how well a gallery learns: a new class from a few photos, many edits, and a pile in the chosen order."""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from corr_demo.classify.classifier import Classifier
from corr_demo.classify.updating import carried_over, first_fit, refitted
from corr_demo.common.numbering import grouped
from corr_demo.datasets.names import labels_among
from corr_demo.datasets.sources import list_photos
from corr_demo.datasets.splits import Split
from corr_demo.editing import operations
from corr_demo.editing.additions import Additions, NewPhoto
from corr_demo.errors import CorrDemoError
from corr_demo.evaluation.figures import percent
from corr_demo.explainer import Explainer
from corr_demo.gallery.gallery import Gallery
from corr_demo.gallery.index import Entry, Index
from corr_demo.models.encoders import Encoder
from corr_demo.models.runtime import Runtime
from corr_demo.recipes import DEFAULT_RECIPE
from corr_demo.research.strangers import without_classes
from corr_demo.review.labelling import Labelling
from corr_demo.review.pile import Pile

_FIRST_LABELS = 2

Row = dict[str, float]


class LabelledPile(Pile):
    """One split of a source, embedded once. Its true labels stand in for a person."""

    def __init__(self, source: str, split: Split, encoder: Encoder, scratch: Path) -> None:
        listed = list_photos(source, split)
        super().__init__(listed, encoder, scratch / split, patches=True)
        self.truths = {number: photo.label for photo, number in self.files.items()}

    def accuracy(self, classifier: Classifier, photos: Sequence[int] | None = None) -> float:
        """Return the top-1 by EMD, in percent."""
        photos = range(len(self)) if photos is None else photos
        known = labels_among(set(self.truths.values()), classifier.gallery.classes)
        guesses = zip(photos, self.guesses(classifier, photos, "emd"), strict=True)
        return percent([guess.label == known.get(self.truths[photo]) for photo, guess in guesses]) or 0.0


def new_class_figures(source: str, explainer: Explainer, label: str, photos: int, seeds: int) -> Iterator[Row]:
    """Leave a class out, add a few of its photos, and test at once and after the refit. Yield a row for each seed."""
    gallery, label = explainer.gallery, explainer.gallery.class_named(label)
    members = [photo for photo, each in enumerate(gallery.index.labels) if each == label]
    without = without_classes(explainer, [label], None).classifier
    with TemporaryDirectory(prefix="corr-demo-") as scratch:
        test = LabelledPile(source, "test", gallery.encoder, Path(scratch))
        own = [photo for photo, truth in test.truths.items() if labels_among([truth], [label])]
        if not own or len(members) < photos:
            raise CorrDemoError(f"This needs {photos} gallery photos of {label!r}, and test photos of it in {source}")
        others = sorted(test.truths.keys() - set(own))
        before = test.accuracy(without, others)
        for seed in range(seeds):
            taught = _with_added(without, gallery, random.Random(seed).sample(members, photos))
            row = {"others before": before}
            for when, classifier in (("at once", taught), ("after the refit", refitted(taught, quiet=True))):
                row |= {
                    f"{label} {when}": test.accuracy(classifier, own),
                    f"others {when}": test.accuracy(classifier, others),
                }
            yield row


def edit_figures(source: str, explainer: Explainer, edits: int, seeds: int) -> Iterator[Row]:
    """Spoil a gallery in three ways, mend it by single edits, and compare the outcome with the gallery as built.

    Half of the edits add a photo that was left out, a quarter correct a label, and a quarter remove a misfiled copy.
    """
    gallery = explainer.gallery
    if len(gallery) < 2 * edits:
        raise CorrDemoError(f"{edits} edits need a gallery of {2 * edits} photos")
    with TemporaryDirectory(prefix="corr-demo-") as scratch:
        test = LabelledPile(source, "test", gallery.encoder, Path(scratch))
        as_built = test.accuracy(explainer.classifier)
        for seed in range(seeds):
            generator, entries = random.Random(seed), gallery.index.entries()
            chosen = generator.sample(range(len(gallery)), edits)
            missing, wrong, copied = chosen[::2], chosen[1::4], chosen[3::4]

            def misfiled(photo: int, generator: random.Random = generator) -> Entry:
                [entry] = gallery.index.subset([photo]).entries()
                label = generator.choice([each for each in gallery.classes if each != entry.label])
                return entry._replace(label=label, origin=label)

            copies = [misfiled(photo)._replace(source=f"copy {photo}") for photo in copied]
            held = [misfiled(at) if at in wrong else each for at, each in enumerate(entries) if at not in missing]
            index = Index.of_entries(held + copies)
            classifier = first_fit(explainer.recipe, Gallery(index, gallery.photos.at_rows(index.rows)))
            row = {"spoilt": test.accuracy(classifier)}
            for photo in missing:
                classifier = _with_added(classifier, gallery, [photo])
            mends = [
                partial(operations.relabel, sources=[entries[at].source], labels=[entries[at].label]) for at in wrong
            ]
            for mend in mends + [partial(operations.remove, sources=[each.source]) for each in copies]:
                classifier = carried_over(classifier, mend(classifier.gallery, edit_id=""))
            after = test.accuracy(refitted(classifier, quiet=True))
            yield row | {"edited": test.accuracy(classifier), "after the refit": after, "fresh build": as_built}


def pile_figures(source: str, chosen: int, at_random: int, seeds: int) -> Iterator[Row]:
    """Label a training split as `label` would ask, and at random, both from two photos a class."""
    encoder = DEFAULT_RECIPE.encoder.make(Runtime.choose(None))
    with TemporaryDirectory(prefix="corr-demo-") as scratch:
        pile = LabelledPile(source, "train", encoder, Path(scratch))
        test = LabelledPile(source, "test", encoder, Path(scratch))
        if (
            not _FIRST_LABELS * len(set(pile.truths.values()))
            <= min(chosen, at_random)
            <= max(chosen, at_random)
            < len(pile)
        ):
            raise CorrDemoError(f"{source} has too many classes, or too few photos, for so many labels")
        for seed in range(seeds):
            shuffled = random.Random(seed).sample(range(len(pile)), len(pile))
            first = [each for some in grouped(shuffled, pile.truths.get).values() for each in some[:_FIRST_LABELS]]
            labelling = Labelling(pile, None, DEFAULT_RECIPE)
            labelling.record({photo: pile.truths[photo] for photo in first}, "")
            assert labelling.explainer is not None
            labelling.explainer.editor.refits_by_itself = False  # the order does not depend on the fit
            while labelling.explainer.photos < chosen and (photo := labelling.next_photo()) is not None:
                labelling.record({photo: pile.truths[photo]}, str(photo))
            labelling.explainer.refit()
            taught = labelling.explainer.classifier
            row = {f"chosen, {chosen}": test.accuracy(taught)}
            for count in (chosen, at_random):
                photos = [*dict.fromkeys(first + shuffled)][:count]
                gallery = operations.gallery_of(pile.additions({each: pile.truths[each] for each in photos}), encoder)
                row[f"random, {count}"] = test.accuracy(first_fit(DEFAULT_RECIPE, gallery))
            estimate = 100 * (labelling.estimated_accuracy() or 0)
            yield row | {
                "estimated on the rest": estimate,
                "right on the rest": pile.accuracy(taught, labelling.left()),
            }


def mean_row(rows: Sequence[Row]) -> Row:
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def _with_added(classifier: Classifier, gallery: Gallery, photos: list[int]) -> Classifier:
    """Add some photos of another gallery, whose features are known already."""
    new = [NewPhoto("", gallery.index.labels[photo]) for photo in photos]
    additions = Additions(new, [gallery.photos.subset(photos).packed()], classifier.gallery.fingerprint)
    return carried_over(classifier, operations.add(classifier.gallery, additions, ""))
