"""Where the usual values of a measure end, estimated from held-out photos."""

import math

from scipy.special import stdtrit
from torch import Tensor


def student_bound(values: Tensor, share: float) -> Tensor:
    """Return what only this `share` of new values would fall under, if the values were normally distributed."""
    count = len(values)
    return values.mean() + float(stdtrit(count - 1, share)) * values.std() * math.sqrt(1 + 1 / count)


def lowest_usual(values: Tensor, share: float) -> float:
    """Estimate what only this `share` of new values will fall under.

    The lowest of a few values says little about that, so Student's prediction bound backs up the quantile.
    """
    return float(min(student_bound(values, share), values.quantile(share)))
