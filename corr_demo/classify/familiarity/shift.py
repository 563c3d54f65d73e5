"""Whether a batch of photos as a whole differs from the gallery's, as those from a new camera or place do."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median

from scipy.special import bdtrc

_CLEAR_SHARE, _BY_CHANCE = 0.75, 0.001

Answers = Iterable[tuple[str, float]]
"""Each photo's class and its familiarity."""


def usual_familiarity(labels: Iterable[str], held_out: Answers) -> dict[str, float]:
    """Return the median familiarity for each class, or the gallery's where that is lower."""
    classes = defaultdict(list)
    for label, familiarity in held_out:
        classes[label].append(familiarity)
    if not classes:
        return {}
    overall = median(each for some in classes.values() for each in some)
    return {label: min(median(classes[label] or [overall]), overall) for label in labels}


def is_shifted(usual: Mapping[str, float], batch: Answers) -> bool:
    """Tell by a sign test whether clearly more than half of the photos are less familiar than is `usual`."""
    lower = [familiarity < usual[label] for label, familiarity in batch if label in usual]
    count = sum(lower)
    return count > _CLEAR_SHARE * len(lower) and bool(bdtrc(count - 1, len(lower), 0.5) < _BY_CHANCE)
