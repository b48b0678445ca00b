"""The loops of shrinkage: weighted sums over contracts, and drawing estimates to their prior."""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled


class Estimates(NamedTuple):
    """One contract's logit φ and its variance, at some origins, given by index."""

    origin: Ints
    logit: Floats
    variance: Floats


class Prior(NamedTuple):
    """The pooled logit φ and the variance between contracts, by origin; NaN without a pool."""

    mean: Floats
    variance: Floats


@compiled
def odds_and_variance(phi: Floats, pairs: Floats) -> tuple[Floats, Floats]:
    odds, variance = np.empty(len(phi)), np.empty(len(phi))
    for i in range(len(phi)):
        odds[i] = phi[i] / (1 - phi[i])
        variance[i] = (1 + phi[i]) / (pairs[i] * phi[i] * phi[i] * (1 - phi[i]))
    return odds, variance


@compiled
def shrunk_logit_negated(logit: Floats, variance: Floats, prior: Prior, at: Ints) -> Floats:
    """Return minus the shrunk logit, for numpy's vectorised exponential."""
    negated = np.empty(len(at))
    for i in range(len(at)):
        mean, spread = prior.mean[np.uint64(at[i])], prior.variance[np.uint64(at[i])]
        negated[i] = spread / (spread + variance[i]) * (mean - logit[i]) - mean
    return negated


@compiled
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
