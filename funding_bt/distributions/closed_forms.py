"""Compiled closed forms for the families' means and scores.

For G(A) with A normal or Student-t, F is the standard distribution function and f its density.
In units of G's slope, the rate has A's distribution function, moved up by the dead zone below the
interest and down by it from there on, and cut at the caps. So its mean and CRPS are sums of
antiderivatives of F and F² over those two segments.

`df` is a whole number of degrees of freedom, from 2, or 0 for the normal. Rows without spread are
point masses.
"""

import math
from typing import Any

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import ZERO, compiled, inlined, subroutine
from funding_bt.mechanism.transform import TIE_MARGIN, Transform, pay

MOST_DF = 100

_ROOT_HALF = math.sqrt(0.5)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_TAIL = 8.5  # Φ(−8.5) is below float64's resolution of 1
_NODES_A_UNIT = 64
_HEAVY_TAIL = 500.0  # ∫F² is under 1e-9 there, even with 2 degrees
_UNDERFLOW = 35.0
_CANCELLATION = 1e-6


def _peak(df: int) -> float:
    """Return the standard t's density at zero."""
    return math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(df * math.pi)


def _half_mean_difference(df: int) -> float:
    """Return E|X − X′| / 2 for two draws. Far out, ∫F² falls short of z by this much."""
    return 2 * df * _peak(df) ** 2 / ((df - 1) * _peak(2 * df - 1)) * math.sqrt(df / (2 * df - 1))


_PEAK = np.array([math.exp(-_LOG_ROOT_TWO_PI), *map(_peak, range(1, 2 * MOST_DF))])
_HALF_MEAN_DIFFERENCE = np.array(
    [math.pi**-0.5, np.nan, *map(_half_mean_difference, range(2, MOST_DF + 1))]
)


def _normal_taylor_table() -> Floats:
    """Tabulate Φ's Taylor coefficients about each node: a sum is several times faster than erfc."""
    z = np.arange(-_TAIL * _NODES_A_UNIT, _TAIL * _NODES_A_UNIT + 1) / _NODES_A_UNIT
    hermite = np.polynomial.hermite_e.hermevander(-z, 6) * (_PEAK[0] * np.exp(-z * z / 2))[:, None]
    cdf = [0.5 * math.erfc(-node * _ROOT_HALF) for node in z.tolist()]
    return np.column_stack([cdf, hermite / np.cumprod(np.arange(1, 8))])


_NORMAL = _normal_taylor_table()
# The coefficients of Abramowitz and Stegun 26.7.3 and 26.7.4, for even and for odd degrees.
_SERIES = np.array(
    [np.cumprod([1.0, *((k + 1) / (k + 2) for k in range(odd, 2 * MOST_DF, 2))]) for odd in (0, 1)]
)


@inlined
def _normal(z: float) -> tuple[float, float]:
    """Return Φ(z) and φ(z), for |z| ≤ `_TAIL`."""
    node = np.uint64((z + _TAIL) * _NODES_A_UNIT + 0.5)
    h = z - (node * (1 / _NODES_A_UNIT) - _TAIL)
    cdf, density = _NORMAL[node, 7], 0.0
    for power in range(6, -1, -1):
        cdf, density = cdf * h + _NORMAL[node, power], density * h + cdf
    return cdf, density


@subroutine
def _cdf_and_moment(z: float, df: int) -> tuple[float, float]:
    """Return F(z), and the integral of x·f(x) from z up."""
    if df == 0 and abs(z) <= _TAIL:
        return _normal(z)
    if math.isinf(z) or (df == 0 and abs(z) > _UNDERFLOW + 3):
        return (0.0 if z < 0 else 1.0), 0.0
    if df == 0:
        return 0.5 * math.erfc(-z * _ROOT_HALF), _PEAK[0] * math.exp(-0.5 * z * z)
    # With tan θ = z / √df, F is a finite series in cos θ.
    odd, root, inverse = df % 2, math.sqrt(df), 1 / math.sqrt(df + z * z)
    sine, cosine = z * inverse, root * inverse
    power, series = cosine if odd else 1.0, 0.0
    for k in range(df // 2):
        series += _SERIES[odd, k] * power
        power *= cosine * cosine
    central = (sine * series + math.atan(z / root)) * (2 / math.pi) if odd else sine * series
    return 0.5 + 0.5 * central, _PEAK[df] * power * df / (cosine * (df - 1))


@inlined
def _cdf_and_area(z: float, df: int) -> tuple[float, float]:
    """Return F(z), and its integral up to z."""
    if (df == 0 and abs(z) > _TAIL) or math.isinf(z):
        return (0.0, 0.0) if z < 0 else (1.0, z)
    cdf, moment = _normal(z) if df == 0 else _cdf_and_moment(z, df)
    return cdf, z * cdf + moment


@subroutine
def _squared_area(z: float, df: int) -> float:
    """Return the integral of F² up to z."""
    if df == 0 and abs(z) > _TAIL:
        return 0.0 if z < 0 else z - _HALF_MEAN_DIFFERENCE[0]
    if z < -_HEAVY_TAIL:
        return 0.0
    cdf, moment = _cdf_and_moment(z, df)
    stretch = math.sqrt(2 - 1 / df) if df else math.sqrt(2)
    narrower, _ = _cdf_and_moment(z * stretch, max(2 * df - 1, 0))
    return float(z * cdf * cdf + 2 * cdf * moment - _HALF_MEAN_DIFFERENCE[df] * narrower)


@subroutine
def _segment_crps(start: float, end: float, outcome: float, df: int) -> float:
    """Return ∫ (F(z) − 1{z ≥ outcome})² from `start` to `end`."""
    turn = min(max(outcome, start), end)
    below = _squared_area(turn, df) - _squared_area(start, df) if turn > start else 0.0
    above = _squared_area(-turn, df) - _squared_area(-end, df) if turn < end else 0.0
    return below + above


@subroutine
def _log_pdf(z: float, df: int) -> float:
    decay = 0.5 * z * z if df == 0 else 0.5 * (df + 1) * math.log1p(z * z / df)
    return math.log(_PEAK[df]) - decay


@subroutine
def _log_cdf(z: float, df: int) -> float:
    """Return log F(z), by a series in the far tail, where F underflows or cancels."""
    cdf, _ = _cdf_and_moment(z, df)
    if math.isinf(z) or (z > -_UNDERFLOW if df == 0 else cdf > _CANCELLATION):
        return math.log(cdf)
    if df == 0:
        return _log_pdf(z, df) + math.log((1 - (1 - 3 / (z * z)) / (z * z)) / -z)
    series, term, k = 0.0, 1.0, 0
    while term > 1e-16:
        series += term
        term *= (df + 1 + 2 * k) / (df + 2 + 2 * k) * df / (df + z * z)
        k += 1
    return _log_pdf(z, df) + math.log(series * -z / df)


@subroutine
def _log_mass(low: float, high: float, df: int) -> float:
    """Return log(F(high) − F(low)), which stays finite far out in either tail."""
    if low > 0:
        low, high = -high, -low
    upper = _log_cdf(high, df)
    return upper + math.log1p(-math.exp(_log_cdf(low, df) - upper))


@inlined
def _knots(g: Transform, i: int) -> tuple[float, float, float]:
    """Return the floor, the flat and the cap, in units of the slope."""
    floor, cap = g.floor[i] / g.slope[i], g.cap[i] / g.slope[i]
    return floor, min(max(g.interest[i], floor), cap), cap


@inlined
def _paid(integral: float, g: Transform, i: int) -> float:
    return pay(integral, (g.slope[i], g.interest[i], g.dead_zone[i], g.floor[i], g.cap[i]))


@compiled
def standard_cdf(z: Floats, df: int) -> Floats:
    """Return F at each z."""
    cdf = np.empty(len(z))
    for i in range(len(z)):
        cdf[i], _ = _cdf_and_moment(z[i], df)
    return cdf


@compiled
def standard_quantile(level: float, df: int) -> float:
    """Invert F by bisection."""
    low, high = -1e6, 1e6
    for _ in range(80):
        middle = 0.5 * (low + high)
        cdf, _ = _cdf_and_moment(middle, df)
        if cdf == level:
            break
        low, high = (middle, high) if cdf < level else (low, middle)
    return middle


def round_outwards(rate: Any, level: Any, unit: Any) -> Any:
    """Round a quantile to the venue's unit. One that lies halfway goes away from the median."""
    per_one = np.rint(1 / unit)
    return np.rint(rate * per_one + np.copysign(TIE_MARGIN, level - 0.5)) / per_one + 0.0


_round_outwards = inlined(round_outwards)


@compiled
def paid_quantiles(integral: Floats, scale: Floats, g: Transform, level: float) -> Floats:
    """Put A's quantiles at a level through G, and round those on a point mass as they are paid."""
    rates = np.empty(len(integral))
    for i in range(len(integral)):
        rate = _paid(integral[i], g, i)
        flat, unit = g.slope[i] * g.interest[i], g.rounding[i]
        # A flat that is paid rounded stands for the rates between it and its rounding too.
        has_flat, side = g.dead_zone[i] > 0, np.copysign(1.0, rate - flat)
        tie = _round_outwards(flat, side, unit)
        beyond, rounded = tie + side * TIE_MARGIN * unit, _round_outwards(rate, level, unit)
        beside = beyond if has_flat & (side * (tie - rate) >= 0) else rate
        is_mass = (rate == flat) & has_flat | (rate == g.floor[i]) | (rate == g.cap[i])
        rates[i] = rounded if is_mass | (scale[i] == 0) else beside
    return rates


@compiled
def mean_and_flat_mass(
    loc: Floats, scale: Floats, df: Floats, g: Transform
) -> tuple[Floats, Floats]:
    """Return E[G(A)], and the probability that exactly the interest rate is paid."""
    mean, mass = np.empty(len(loc)), np.empty(len(loc))
    for i in range(len(loc)):
        if not scale[i] > 0:
            mean[i] = _paid(loc[i], g, i)
            mass[i] = mean[i] == g.slope[i] * g.interest[i]
            continue
        if g.dead_zone[i] == 0 and g.floor[i] == -np.inf and g.cap[i] == np.inf:  # as for a sum
            mean[i], mass[i] = g.slope[i] * loc[i], 0.0
            continue
        floor, flat, cap = _knots(g, i)
        lower, upper, unit = loc[i] + g.dead_zone[i], loc[i] - g.dead_zone[i], 1 / scale[i]
        below, shortfall = _cdf_and_area((flat - lower) * unit, int(df[i]))
        above, excess = _cdf_and_area((upper - flat) * unit, int(df[i]))
        shortfall -= _cdf_and_area((floor - lower) * unit, int(df[i]))[1]
        excess -= _cdf_and_area((upper - cap) * unit, int(df[i]))[1]
        unbounded = g.slope[i] * (flat + scale[i] * (excess - shortfall))
        mean[i] = min(max(unbounded, g.floor[i]), g.cap[i])
        elsewhere = (below if flat > floor else 0.0) + (above if flat < cap else 0.0)
        mass[i] = max(1 - elsewhere, 0.0) if flat == g.interest[i] else 0.0
    return mean, mass


@compiled
def crps(loc: Floats, scale: Floats, df: Floats, g: Transform, outcome: Floats) -> Floats:
    """Return the CRPS of G(A) at each outcome."""
    scores = np.empty(len(loc))
    for i in range(len(loc)):
        if not scale[i] > 0:
            scores[i] = abs(outcome[i] - _paid(loc[i], g, i))
            continue
        floor, flat, cap = _knots(g, i)
        seen, unit, area = outcome[i] / g.slope[i], 1 / scale[i], 0.0
        for start, end, shift in ((floor, flat, g.dead_zone[i]), (flat, cap, -g.dead_zone[i])):
            centre = loc[i] + shift
            area += _segment_crps(
                (start - centre) * unit, (end - centre) * unit, (seen - centre) * unit, int(df[i])
            )
        beyond = max(outcome[i] - g.cap[i], g.floor[i] - outcome[i], 0.0)
        scores[i] = g.slope[i] * scale[i] * max(area, 0.0) + beyond
    return scores


@compiled
def pit_and_log_score(
    loc: Floats, scale: Floats, df: Floats, slope: Floats, least: Floats, greatest: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return F(y−), F(y) and the log score of outcomes that put A between `least` and `greatest`.

    Rows without spread are left as NaN.
    """
    pit_low, pit_high, log_score = np.empty(len(loc)), np.empty(len(loc)), np.empty(len(loc))
    for i in range(len(loc)):
        pit_low[i] = pit_high[i] = log_score[i] = np.nan
        if not scale[i] > 0:
            continue
        low, high = (least[i] - loc[i]) / scale[i], (greatest[i] - loc[i]) / scale[i]
        pit_low[i] = pit_high[i] = min(max(_cdf_and_moment(low, int(df[i]))[0], 0.0), 1.0)
        if low < high:
            pit_high[i] = min(max(_cdf_and_moment(high, int(df[i]))[0], pit_low[i]), 1.0)
            mass = pit_high[i] - pit_low[i]
            log_score[i] = -math.log(mass) if mass > 1e-4 else -_log_mass(low, high, int(df[i]))
        elif math.isfinite(low):
            log_score[i] = math.log(scale[i] * slope[i]) - _log_pdf(low, int(df[i]))
    return pit_low, pit_high, log_score


@compiled
def score_knots(
    knots: Floats, z: Floats, outcome: Floats, tolerance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the CRPS, F(y−) and F(y) of distributions given by their quantiles, the `knots`.

    `knots` has a row for each normal score in `z`, and the distributions are linear between them.
    The outer segments run on for ever, and a level segment is a point mass.
    """
    size, last = len(outcome), len(z) - 2
    scores, pit_low, pit_high = np.empty(size), np.empty(size), np.empty(size)
    for i in range(size):
        scores[i] = pit_low[i] = pit_high[i] = 0.0
    for k in range(last + 1):
        start, end = z[k] if k else -np.inf, z[k + 1] if k < last else np.inf
        before, _ = _cdf_and_moment(start, ZERO)
        mass, per_rise = _cdf_and_moment(end, ZERO)[0] - before, 1 / (z[k + 1] - z[k])
        if_passed, if_short = (
            _segment_crps(start, end, end, ZERO),
            _segment_crps(start, end, start, ZERO),
        )
        for i in range(size):
            slope, excess = (knots[k + 1, i] - knots[k, i]) * per_rise, outcome[i] - knots[k, i]
            if not slope > 0:
                pit_low[i] += mass * (excess > tolerance[i])
                pit_high[i] += mass * (excess >= -tolerance[i])
                scores[i] += max(-excess, 0.0) if k == 0 else max(excess, 0.0) if k == last else 0.0
                continue
            turn = z[k] + excess / slope
            area, share = (if_passed, mass) if turn >= end else (if_short, 0.0)
            if start < turn < end:
                area, share = (
                    _segment_crps(start, end, turn, ZERO),
                    _cdf_and_moment(turn, ZERO)[0] - before,
                )
            scores[i] += slope * area
            pit_low[i] += share
            pit_high[i] += share
    for i in range(size):  # an outcome on a knot gets exactly the knot's level
        pit_low[i], pit_high[i] = (
            np.rint(pit_low[i] * 1e12) / 1e12,
            np.rint(pit_high[i] * 1e12) / 1e12,
        )
    return scores, pit_low, pit_high


@compiled
def score_samples(
    samples: Floats, sizes: Ints, outcome: Floats, tolerance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the CRPS, F(y−) and F(y) of the empirical distribution of each ascending row."""
    scores, low, high = np.empty(len(sizes)), np.empty(len(sizes)), np.empty(len(sizes))
    for i, size in enumerate(sizes):
        total, below, not_above = 0.0, 0, 0
        for k in range(size):
            error = samples[i, k] - outcome[i]
            total += size * abs(error) - (2 * k + 1 - size) * error
            below += error < -tolerance[i]
            not_above += error <= tolerance[i]
        scores[i], low[i], high[i] = max(total, 0.0) / (size * size), below / size, not_above / size
    return scores, low, high
