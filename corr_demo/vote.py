"""From ranked candidates to a label."""

from collections import Counter
from collections.abc import Iterable, Sequence

_FEWEST_VOTERS = 3


def majority(labels: Sequence[str], precedence: Iterable[str]) -> list[tuple[str, int]]:
    """Each voted label with its votes, most first. A tie goes to the label that comes first in `precedence`."""
    votes = Counter(labels)
    contenders = [(label, votes[label]) for label in dict.fromkeys(precedence) if label in votes]
    return sorted(contenders, key=lambda contender: -contender[1])


def suitable_k(labels: Iterable[str], most: int) -> int:
    """As many voters as the smallest class has photos, so that it is not outvoted for being small."""
    return min(most, max(min(Counter(labels).values()), _FEWEST_VOTERS))
