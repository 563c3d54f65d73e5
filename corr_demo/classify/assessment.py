"""What cross-validation says about a gallery: how accurate it is, and which classes hold it back."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from corr_demo.classify.groups import DuplicateGroups, one_of_each
from corr_demo.common.intervals import wilson_interval

_WEAKEST_CLASSES, _FEWEST_MISTAKES = 5, 2
_FEWEST_SPECIMENS = 5


class ClassAccuracy(NamedTuple):
    label: str
    right: int
    held_out: int


def accuracy_interval(right: Tensor, groups: Tensor) -> tuple[float, float]:
    """Return the accuracy's 95% interval, in percent. The photos of a group count for less than separate ones."""
    groups, share = groups.unique(return_inverse=True)[1], float(right.double().mean())
    variance = float(groups.bincount(right.double() - share).square().sum()) / len(right) ** 2
    effective = share * (1 - share) / variance if variance > 1e-12 else 0
    return wilson_interval(share, min(max(effective, int(groups.max()) + 1), len(right)))


def by_class(labels: Sequence[str], right: Tensor) -> list[ClassAccuracy]:
    hits = Counter(label for label, is_right in zip(labels, right.tolist(), strict=True) if is_right)
    return [ClassAccuracy(label, hits[label], count) for label, count in sorted(Counter(labels).items())]


def weakest_classes(classes: Sequence[ClassAccuracy]) -> tuple[ClassAccuracy, ...]:
    """Return the classes that are most clearly less accurate than the gallery, the weakest first."""
    overall = sum(each.right for each in classes) / max(sum(each.held_out for each in classes), 1)
    weak = [
        each
        for each in classes
        if each.held_out - each.right >= _FEWEST_MISTAKES and each.right <= overall * each.held_out
    ]
    weak.sort(key=lambda each: wilson_interval(each.right / each.held_out, each.held_out)[1])
    return tuple(weak[:_WEAKEST_CLASSES])


def classes_needing_photos(
    labels: Sequence[str], duplicates: DuplicateGroups, weakest: Sequence[ClassAccuracy]
) -> tuple[str, ...]:
    """Return the classes with very few separate specimens, and the weak ones with no more than is usual here."""
    specimens = Counter(labels[photo] for photo in one_of_each(duplicates.specimens).tolist())
    usual, weak = statistics.median(specimens.values()), {each.label for each in weakest}
    wanting = [
        label for label, count in specimens.items() if count < _FEWEST_SPECIMENS or (label in weak and count <= usual)
    ]
    return tuple(sorted(wanting, key=lambda label: (specimens[label], label)))
