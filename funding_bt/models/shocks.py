"""Seeded shocks for the paths that give the law of a sum over a horizon.

A path's shocks are standard normal, but their total is fixed at one of `PATHS` evenly spaced
quantiles. That removes most of the sampling error of so few paths. They depend on the origin and
the path's length alone, so a forecast is the same in any run that makes it.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints

PATHS = 100
SEED = 168
_STARTS = 509  # a prime, so that regularly spaced origins use them all


class Shocks(NamedTuple):
    """Origin i's shock t on path p is `bank[start[i] + t, p] + offset[i, p]`."""

    bank: Floats
    start: Ints
    offset: Floats


def draw_shocks(origins: Ints, lengths: Ints) -> Shocks:
    bank, totals = _bank(1 << int(lengths.max() + _STARTS).bit_length())
    start, length = origins // 60 % _STARTS, lengths[:, None]
    drawn = totals[start + lengths] - totals[start]
    return Shocks(bank, start, (_strata() * np.sqrt(length) - drawn) / length)


@lru_cache(maxsize=4)
def _bank(size: int) -> tuple[Floats, Floats]:
    """A longer bank begins with every shorter one."""
    bank = np.random.default_rng(SEED).standard_normal((size, PATHS))
    return bank, np.vstack([np.zeros(PATHS), bank.cumsum(axis=0)])


@lru_cache
def _strata() -> Floats:
    return np.array([NormalDist().inv_cdf((path + 0.5) / PATHS) for path in range(PATHS)])
