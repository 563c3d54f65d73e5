"""How far a share that was measured on a sample may be from the truth."""

import math
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Return the 95% Wilson interval, in percent. Unlike SciPy's, it takes a `count` that is not whole."""
    pull = _Z**2 / count
    centre, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return round(100 * max(centre - reach, 0) / (1 + pull), 2), round(100 * (centre + reach) / (1 + pull), 2)
