"""The paper's vote, in which every voter counts the same."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torch import Tensor

from corr_demo.classify.settings import Settings
from corr_demo.classify.voting.aggregator import Aggregator

_FEWEST_VOTERS, _FEWEST_CANDIDATES = 3, 10


class MajorityVote(Aggregator):
    calibrated = False

    @classmethod
    def settings_for(cls, labels: Sequence[str], usual: Settings, k: int | None, *, to_the_letter: bool) -> Settings:
        """Small classes get fewer voters, unless the usual settings are wanted `to_the_letter` and are possible."""
        n, suited = min(usual.n, len(labels)), suitable_k(labels, usual.k)
        if n == usual.n and (to_the_letter or suited == usual.k):
            return usual.replace(k=k)
        k = min(suited, n) if k is None else k
        # A long list of candidates would be mostly other classes. Few voters also tie often, and the folders' order
        # is no reason to win.
        return usual.replace(n=min(n, max(2 * k, _FEWEST_CANDIDATES)), k=k, ties="rank")

    def probabilities(self, classes: Tensor, scores: Tensor, whole_photo: float) -> Tensor:
        return classes.bincount(minlength=len(self.class_sizes)).double() / len(classes)


def suitable_k(labels: Iterable[str], most: int) -> int:
    """Use as many voters as the smallest class has photos, so that it is not outvoted for being small."""
    return min(most, max(min(Counter(labels).values()), _FEWEST_VOTERS))
