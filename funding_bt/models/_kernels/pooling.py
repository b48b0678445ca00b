"""Weighted sums of estimates over contracts, for shrinkage."""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import in_place


class Estimates(NamedTuple):
    """One contract's logit φ and its variance, at some origins, given by index."""

    origin: Ints
    logit: Floats
    variance: Floats


class Prior(NamedTuple):
    """The pooled logit φ and the variance between contracts, by origin; NaN without a pool."""

    mean: Floats
    variance: Floats


@in_place
def add_weighted(sums: Floats, estimates: Estimates, spread: Floats) -> None:
    """Add to each origin's count, Σw, Σw², Σw·z and Σw·z², where w = 1 / (variance + spread)."""
    for i in range(len(estimates.origin)):
        origin, logit = np.uint64(estimates.origin[i]), estimates.logit[i]
        weight = 1 / (estimates.variance[i] + spread[origin])
        sums[0, origin] += 1
        sums[1, origin] += weight
        sums[2, origin] += weight * weight
        sums[3, origin] += weight * logit
        sums[4, origin] += weight * logit * logit
