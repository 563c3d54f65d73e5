"""Where the usual values of a measure end, estimated from held-out photos."""

import math

from scipy.special import stdtrit
from torch import Tensor

_STRAY = 10  # median absolute deviations under the median, which is nearly 7 standard deviations


def student_bound(values: Tensor, share: float) -> Tensor:
    """Return what only this `share` of new values would fall under, if the values were normally distributed."""
    count = len(values)
    return values.mean() + float(stdtrit(count - 1, share)) * values.std() * math.sqrt(1 + 1 / count)


def lowest_usual(values: Tensor, share: float) -> float:
    """Estimate what only this `share` of new values will fall under.

    The lowest of a few values says little about that, so Student's prediction bound backs up the quantile.
    """
    return float(min(student_bound(values, share), values.quantile(share)))


def without_strays(values: Tensor) -> Tensor:
    """Drop the values that lie far under all the others, such as those of photos that got in by mistake."""
    middle = values.median()
    return values[values >= middle - _STRAY * (values - middle).abs().median()]
