"""Keeping the law honest: its width and its tails follow how often its bands have held."""

import math
from functools import cache

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.compiling import compiled, inlined
from funding_bt.distributions.closed_forms import standard_cdf
from funding_bt.distributions.families import standard_quantiles
from funding_bt.models.adaptive.constants import Calibration

_LEAST_DF, MOST_DF = 2, 30
_BANDS = (0.5, 0.8, 0.95)
_PIVOT = 0.85  # the quantile that stays put when the tails change
_GRID = 512


def calibrate(low: Floats, high: Floats, c: Calibration) -> tuple[Floats, Floats]:
    """The factor on each scale, and the degrees of freedom, from the outcomes before it.

    `low` and `high` bound each outcome in units of its uncalibrated scale; NaN means none yet.
    """
    return _calibrate(low, high, c, *_tables())


@cache
def _tables() -> tuple[Floats, Floats]:
    """By degrees of freedom: the pivot, and F on a grid of z / (1 + |z|)."""
    squashed = np.linspace(-1, 1, _GRID + 1).clip(-1 + 1e-9, 1 - 1e-9)
    z = squashed / (1 - np.abs(squashed))
    cdf = [standard_cdf(z, max(df, _LEAST_DF)) for df in range(MOST_DF + 1)]
    return standard_quantiles(_PIVOT), np.array(cdf)


@inlined
def _look_up(cdf: Floats, df: int, z: float) -> float:
    z = min(max(z, -1e6), 1e6)
    place = (1 + z / (1 + abs(z))) * (_GRID / 2)
    cell = int(place)
    return float(cdf[df, cell] + (place - cell) * (cdf[df, cell + 1] - cdf[df, cell]))


@inlined
def _shortfall(band: float, start: float, end: float) -> float:
    """The band's nominal share, less the share of the PIT interval that lies in it."""
    first, last = 0.5 - band / 2, 0.5 + band / 2
    if end - start < 1e-9:
        return band - (first <= start <= last)
    return band - max(min(end, last) - max(start, first), 0.0) / (end - start)


@compiled
def _calibrate(
    low: Floats, high: Floats, c: Calibration, pivots: Floats, cdf: Floats
) -> tuple[Floats, Floats]:
    factors, degrees = np.empty(len(low)), np.empty(len(low))
    width, tail = c.first_width, c.first_tail
    for i in range(len(low)):
        df = int(1 / tail + 0.5)
        factors[i], degrees[i] = width / pivots[df], df
        if math.isnan(low[i]):
            continue
        start, end = _look_up(cdf, df, low[i] / factors[i]), _look_up(cdf, df, high[i] / factors[i])
        inner = _shortfall(_BANDS[0], start, end)
        middle = _shortfall(_BANDS[1], start, end)
        outer = _shortfall(_BANDS[2], start, end)
        width = min(max(width * (1 + c.width_rate * (inner + middle)), 0.3), 5.0)
        tail += c.tail_rate * (3 * outer + 0.5 * middle - inner)
        tail = min(max(tail, 1 / MOST_DF), 1 / _LEAST_DF)
    return factors, degrees
