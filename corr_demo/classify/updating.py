"""Keeping a classifier up with edits: at once by carrying its fit over, and later by fitting it again."""

from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor

from corr_demo.classify.classifier import Classifier, Fitted
from corr_demo.classify.fit import fit
from corr_demo.classify.recipe import Recipe
from corr_demo.classify.scoring.scorer import Change
from corr_demo.gallery.gallery import Gallery

_MUCH_OF_A_GALLERY, _MUCH_OF_A_CLASS = 0.01, 0.25


@torch.no_grad()
def carried_over(old: Classifier, gallery: Gallery) -> Classifier:
    """Make a classifier for an edited gallery without fitting it. Only the changed photos cost any time."""
    fitted, former = old.fitted, gallery.numbers_in(old.gallery)
    former_classes = _former_classes(old.gallery, gallery, former)
    is_changed = (former < 0) | (old.gallery.class_numbers[former] != former_classes[gallery.class_numbers])
    old_names = list(old.gallery.classes)
    names = {
        old_names[each]: name for name, each in zip(gallery.classes, former_classes.tolist(), strict=True) if each >= 0
    }

    has_left = torch.ones(len(old.gallery), dtype=torch.bool).index_fill(0, former[~is_changed], False)
    edited = Counter(fitted.edited) + Counter(_labels_of(old.gallery, has_left))
    edited = Counter({names.get(name, name): count for name, count in edited.items()})
    was_unfitted = torch.isin(former, torch.tensor(fitted.unfitted, dtype=torch.long))
    change = Change(former, is_changed, former_classes, old.gallery.class_numbers)
    # With a new class, the baseline is fitted when it is next asked for.
    linear = (
        None if fitted.linear is None or former_classes.min() < 0 else fitted.linear[:, former_classes].contiguous()
    )
    carried = replace(
        fitted,
        settings=fitted.settings.within(len(gallery)),
        scorer=old.scorer.carry_over(gallery, change),
        linear=linear,
        classes=[each._replace(label=names[each.label]) for each in fitted.classes if each.label in names],
        usual_familiarity={names[name]: each for name, each in fitted.usual_familiarity.items() if name in names},
        unfitted=(was_unfitted | is_changed).nonzero()[:, 0].tolist(),
        edited=dict(edited + Counter(_labels_of(gallery, is_changed))),
    )
    return Classifier(old.recipe, gallery, carried)


def is_refit_due(classifier: Classifier) -> bool:
    """A few photos among many change the fit too little to be worth the time."""
    edited, sizes = classifier.fitted.edited, classifier.gallery.classes
    return sum(edited.values()) >= _MUCH_OF_A_GALLERY * len(classifier.gallery) or any(
        count >= _MUCH_OF_A_CLASS * sizes.get(label, 0) for label, count in edited.items()
    )


def refitted(old: Classifier, *, quiet: bool) -> Classifier:
    """Fit the classifier again, as a build would on the same features."""
    recipe, settings, fixed = old.recipe, old.fitted.settings, old.fitted.fixed
    # The compressed indexes are left behind, since one of them is of the old metric.
    gallery = Gallery(old.gallery.index.unsearched(), old.gallery.photos, old.gallery.credits)
    gallery.fingerprint, gallery.edits = old.gallery.fingerprint, old.gallery.edits
    k, is_usual = settings.k if "k" in fixed else None, settings == recipe.settings
    start = recipe.settings_for(gallery.index.labels, k, to_the_letter=is_usual)
    start = start.replace(**{name: getattr(settings, name) for name in fixed}).within(len(gallery))
    return fit(recipe, gallery, start, fixed, quiet=quiet).with_linear()


def first_fit(recipe: Recipe, gallery: Gallery) -> Classifier:
    return fit(recipe, gallery, recipe.settings_for(gallery.index.labels, None, to_the_letter=False), (), quiet=True)


def keeping_recalibration(fresh: Fitted, recalibrated: Fitted) -> Fitted:
    """A recalibration's photos are not stored, so a refit keeps its vote and lets no limit become stricter."""
    limits = {name: min(limit, recalibrated.limits.get(name, limit)) for name, limit in fresh.limits.items()}
    vote = {name: getattr(recalibrated, name) for name in ("settings", "votes", "usual_familiarity")}
    return replace(fresh, limits=limits, **vote)


def _former_classes(old: Gallery, new: Gallery, former: Tensor) -> Tensor:
    """Return the number that each class had, or −1. A new name for all the photos of a class is the same class."""
    numbers = {label: number for number, label in enumerate(old.classes)}

    def former_class(number: int, label: str) -> int:
        if label in numbers:
            return numbers[label]
        photos = former[new.class_numbers == number]
        was = Counter(old.index.labels[photo] for photo in photos[photos >= 0].tolist())
        return next((numbers[name] for name in was if was == {name: old.classes[name]} and name not in new.classes), -1)

    return torch.tensor([former_class(*each) for each in enumerate(new.classes)])


def _labels_of(gallery: Gallery, photos: Tensor) -> list[str]:
    return [gallery.index.labels[photo] for photo in photos.nonzero()[:, 0].tolist()]
