"""Empirical-Bayes shrinkage of persistence across the contracts of a venue."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints, compiled

FEWEST_CONTRACTS = 3


class Estimates(NamedTuple):
    """One contract's logit φ and its variance, at some origins, given by index."""

    origin: Ints
    logit: Floats
    variance: Floats


class Prior(NamedTuple):
    """The pooled logit φ and the variance between contracts, by origin; NaN without a pool."""

    mean: Floats
    spread: Floats


def on_logit_scale(phi: Floats, pairs: Ints) -> tuple[Floats, Floats]:
    """logit φ and its sampling variance (1 − φ²) / (m·φ²(1 − φ)²)."""
    rest = 1 - phi
    return np.log(phi / rest), (1 + phi) / (pairs * phi * phi * rest)


def dersimonian_laird(contracts: Sequence[Estimates], origins: int) -> Prior:
    """Pool the contracts at each origin by DerSimonian and Laird's (1986) moment estimator."""
    fixed = _weighted_sums(contracts, np.zeros(origins))
    count, weight, squared_weight, first, second = fixed.T
    with np.errstate(invalid="ignore", divide="ignore"):
        excess = second - first * first / weight - (count - 1)
        spread = np.maximum(excess / (weight - squared_weight / weight), 0)
        spread[count < FEWEST_CONTRACTS] = np.nan
        _, weight, _, first, _ = _weighted_sums(contracts, spread).T
        return Prior(first / weight, spread)


def shrink(phi: Floats, pairs: Ints, prior: Prior) -> Floats:
    logit, variance = on_logit_scale(phi, pairs)
    shrunk = prior.mean + prior.spread / (prior.spread + variance) * (logit - prior.mean)
    return np.asarray(1 / (1 + np.exp(-shrunk)))


def _weighted_sums(contracts: Sequence[Estimates], spread: Floats) -> Floats:
    """By origin: the count, Σw, Σw², Σw·z and Σw·z², with w = 1 / (variance + spread)."""
    sums = np.zeros((len(spread), 5))
    for estimates in contracts:
        _add(sums, estimates, spread)
    return sums


@compiled
def _add(sums: Floats, estimates: Estimates, spread: Floats) -> None:
    for i in range(len(estimates.origin)):
        origin, logit = estimates.origin[i], estimates.logit[i]
        weight = 1 / (estimates.variance[i] + spread[origin])
        sums[origin, 0] += 1
        sums[origin, 1] += weight
        sums[origin, 2] += weight * weight
        sums[origin, 3] += weight * logit
        sums[origin, 4] += weight * logit * logit
