"""Closed forms for G(A) when A is normal.

In units of G's slope, the rate has the distribution function of N(loc + dead zone, scale) below
the interest and of N(loc − dead zone, scale) from there up, both cut at the caps. So its mean and
CRPS are sums of antiderivatives of Φ and Φ² over those two pieces.

Rows without spread are left as NaN: `law` treats them as point masses.
"""

import math

import numpy as np

from funding_bt.arrays import Floats, compiled, inlined
from funding_bt.mechanism.transform import Transform

_ROOT_HALF = math.sqrt(0.5)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_INVERSE_ROOT_PI = 1 / math.sqrt(math.pi)
_TAIL = 8.5  # Φ(−8.5) is below float64's resolution of 1
_UNDERFLOW = 35.0


@inlined
def _cdf(z: float) -> float:
    return 0.5 * math.erfc(-z * _ROOT_HALF)


@inlined
def _pdf(z: float) -> float:
    return math.exp(-0.5 * z * z - _LOG_ROOT_TWO_PI)


@compiled
def _cdf_and_area(z: float) -> tuple[float, float]:
    """Φ(z), and its integral up to z."""
    if abs(z) > _TAIL:
        return (0.0, 0.0) if z < 0 else (1.0, z)
    cdf = _cdf(z)
    return cdf, z * cdf + _pdf(z)


@compiled
def _squared_area(z: float) -> float:
    """The integral of Φ² up to z."""
    if abs(z) > _TAIL:
        return 0.0 if z < 0 else z - _INVERSE_ROOT_PI
    cdf = _cdf(z)
    return z * cdf * cdf + 2 * cdf * _pdf(z) - _INVERSE_ROOT_PI * _cdf(z / _ROOT_HALF)


@compiled
def _piece_crps(start: float, end: float, outcome: float) -> float:
    """∫ (Φ(z) − 1{z ≥ outcome})² from `start` to `end`."""
    turn = min(max(outcome, start), end)
    below = _squared_area(turn) - _squared_area(start) if turn > start else 0.0
    above = _squared_area(-turn) - _squared_area(-end) if turn < end else 0.0
    return below + above


@compiled
def _log_cdf(z: float) -> float:
    if z > -_UNDERFLOW:
        return math.log(_cdf(z))
    series = 1 - (1 - 3 / (z * z)) / (z * z)
    return -0.5 * z * z - _LOG_ROOT_TWO_PI + math.log(series / -z)


@compiled
def _log_mass(low: float, high: float) -> float:
    """log(Φ(high) − Φ(low)), which stays finite far out in either tail."""
    if low > 0:
        low, high = -high, -low
    upper = _log_cdf(high)
    return upper + math.log1p(-math.exp(_log_cdf(low) - upper))


@inlined
def _knots(g: Transform, i: int) -> tuple[float, float, float]:
    """The floor, the flat and the cap, in units of the slope."""
    floor, cap = g.floor[i] / g.slope[i], g.cap[i] / g.slope[i]
    return floor, min(max(g.interest[i], floor), cap), cap


@compiled
def mean_and_flat_mass(loc: Floats, scale: Floats, g: Transform) -> tuple[Floats, Floats]:
    """E[G(A)], and the probability that exactly the interest rate is paid."""
    mean, mass = np.full(len(loc), np.nan), np.full(len(loc), np.nan)
    for i in range(len(loc)):
        if not scale[i] > 0:
            continue
        floor, flat, cap = _knots(g, i)
        lower, upper, unit = loc[i] + g.dead_zone[i], loc[i] - g.dead_zone[i], 1 / scale[i]
        below, shortfall = _cdf_and_area((flat - lower) * unit)
        above, excess = _cdf_and_area((upper - flat) * unit)
        shortfall -= _cdf_and_area((floor - lower) * unit)[1]
        excess -= _cdf_and_area((upper - cap) * unit)[1]
        unbounded = g.slope[i] * (flat + scale[i] * (excess - shortfall))
        mean[i] = min(max(unbounded, g.floor[i]), g.cap[i])
        elsewhere = (below if flat > floor else 0.0) + (above if flat < cap else 0.0)
        mass[i] = max(1 - elsewhere, 0.0) if flat == g.interest[i] else 0.0
    return mean, mass


@compiled
def crps(loc: Floats, scale: Floats, g: Transform, outcome: Floats) -> Floats:
    scores = np.full(len(loc), np.nan)
    for i in range(len(loc)):
        if not scale[i] > 0:
            continue
        floor, flat, cap = _knots(g, i)
        lower, upper, unit = loc[i] + g.dead_zone[i], loc[i] - g.dead_zone[i], 1 / scale[i]
        seen = outcome[i] / g.slope[i]
        area = _piece_crps((floor - lower) * unit, (flat - lower) * unit, (seen - lower) * unit)
        area += _piece_crps((flat - upper) * unit, (cap - upper) * unit, (seen - upper) * unit)
        beyond = max(outcome[i] - g.cap[i], g.floor[i] - outcome[i], 0.0)
        scores[i] = g.slope[i] * scale[i] * max(area, 0.0) + beyond
    return scores


@compiled
def pit_and_log_score(
    loc: Floats, scale: Floats, slope: Floats, least: Floats, greatest: Floats
) -> tuple[Floats, Floats, Floats]:
    """F(y−), F(y) and the log score of outcomes that put A between `least` and `greatest`."""
    pit_low, pit_high = np.full(len(loc), np.nan), np.full(len(loc), np.nan)
    log_score = np.full(len(loc), np.nan)
    for i in range(len(loc)):
        if not scale[i] > 0:
            continue
        low, high = (least[i] - loc[i]) / scale[i], (greatest[i] - loc[i]) / scale[i]
        pit_low[i] = pit_high[i] = _cdf(low)
        if low < high:
            pit_high[i] = _cdf(high)
            mass = pit_high[i] - pit_low[i]
            log_score[i] = -math.log(mass) if mass > 1e-4 else -_log_mass(low, high)
        elif math.isfinite(low):
            log_score[i] = 0.5 * low * low + _LOG_ROOT_TWO_PI + math.log(scale[i] * slope[i])
    return pit_low, pit_high, log_score
