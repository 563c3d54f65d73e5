"""From ranked candidates to a label."""

from collections import Counter
from collections.abc import Iterable, Sequence

_FEWEST_VOTERS = 3


def majority(labels: Sequence[str]) -> list[tuple[str, int]]:
    """Each label of the voters (best first) with its votes, most first. A tie goes to the better-ranked voter."""
    return Counter(labels).most_common()


def suitable_k(labels: Iterable[str], most: int) -> int:
    """As many voters as the smallest class has photos, so that it is not outvoted for being small."""
    return min(most, max(min(Counter(labels).values()), _FEWEST_VOTERS))
