"""Running fitted linear recursions forward: exactly to a settlement, or by paths over a horizon."""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled, inlined
from funding_bt.mechanism.transform import Transform, pay
from funding_bt.models._kernels.steps import ForecastWeights
from funding_bt.models.shocks import Shocks

_NEGLIGIBLE_WEIGHT = 1e-9


class Recursions(NamedTuple):
    """For each origin, x[t] = clip(Σ coefficients[k]·x[t−1−k], low, high) + a shock of `variance`.

    x is the deviation from `mean`, and `stop` − 1 the index of the latest observation. The
    variance is NaN where the window is too thin to fit. `market_term[i, s]`, for as many steps s as
    it has, is added before the clip.
    """

    coefficients: Floats
    variance: Floats
    stop: Ints
    mean: Floats
    low: Floats
    high: Floats
    market_term: Floats


@inlined
def _continue(values: Floats, step: Ints, fits: Recursions, i: int, path: Floats, end: int) -> None:
    """Fill `path` with the latest lags, then with the recursion's own forecasts up to `end`.

    `step` numbers the observations so that gaps show. A missing lag is forecast from those before.
    """
    lags, latest = fits.coefficients.shape[1], fits.stop[i] - 1
    whole = step[latest] - step[latest - lags + 1] == lags - 1
    for t in range(lags if whole else 0):
        path[t] = values[np.uint64(latest - lags + 1 + t)] - fits.mean[i]
    for t in range(lags if whole else 0, end):
        path[t] = np.nan
    for point in range(latest, latest if whole else latest - lags, -1):
        slot = lags - 1 - (step[latest] - step[point])
        if slot >= 0:
            path[slot] = values[point] - fits.mean[i]
    for t in range(lags if whole else 0, end):
        if np.isnan(path[t]):
            predicted = _market_term(fits, i, t - lags)
            for k in range(min(lags, t)):
                predicted += fits.coefficients[i, k] * path[np.uint64(t - 1 - k)]
            path[t] = min(max(predicted, fits.low[i]), fits.high[i])


@inlined
def _market_term(fits: Recursions, i: int, step: int) -> float:
    return float(fits.market_term[i, step]) if 0 <= step < fits.market_term.shape[1] else 0.0


@inlined
def _weight(ahead: ForecastWeights, i: int, age: int) -> float:
    return float(ahead.last_weight[i] - age * ahead.weight_step[i])


@compiled
def moments(
    values: Floats, step: Ints, fits: Recursions, ahead: ForecastWeights
) -> tuple[Floats, Floats]:
    """Return the mean and deviation of the weighted sum of x, by its path and impulse response."""
    size, lags = fits.coefficients.shape
    excess, deviation = np.empty(size), np.empty(size)
    longest = 0
    for i in range(size):
        longest = max(longest, ahead.stale[i] + ahead.steps[i])
    path, response = np.empty(lags + longest), np.empty(longest)
    for i in range(size):
        length = ahead.stale[i] + ahead.steps[i]
        _continue(values, step, fits, i, path, lags + length)
        # response[age] is what a shock `age` steps before the target adds to the weighted sum.
        total, squares, all_weight = 0.0, 0.0, 0.0
        for age in range(length):
            weight = _weight(ahead, i, age) if age < ahead.steps[i] else 0.0
            all_weight += weight
            total += weight * path[lags + length - 1 - age]
            for k in range(min(lags, age)):
                weight += fits.coefficients[i, k] * response[age - 1 - k]
            response[age] = weight
            squares += weight * weight
        excess[i], deviation[i] = total, np.sqrt(fits.variance[i] * squares)
        widest = all_weight * (fits.high[i] - fits.low[i])
        if fits.variance[i] >= 0 and not deviation[i] <= widest:
            deviation[i] = widest
    return excess, deviation


@compiled
def summed_paths(
    values: Floats,
    step: Ints,
    fits: Recursions,
    ahead: ForecastWeights,
    g: Transform,
    settlements: Ints,
    shocks: Shocks,
) -> Floats:
    """Return, for each row and path, the sum of G over the next `settlements` integrals."""
    (size, lags), paths = fits.coefficients.shape, shocks.bank.shape[1]
    sums = np.zeros((size, paths))
    start, ring = np.empty(lags), np.empty((lags, paths))
    drawn, integral = np.empty(paths), np.empty(paths)
    for i in range(size):
        if not fits.variance[i] >= 0:
            sums[i, 0] = np.nan
            continue
        _continue(values, step, fits, i, start, lags)
        for k in range(lags):
            for p in range(paths):
                ring[k, p] = start[k]
        low, high, mean, t = fits.low[i], fits.high[i], fits.mean[i], 0
        spread = min(np.sqrt(fits.variance[i]), high - low)
        terms = (g.slope[i], g.interest[i], g.dead_zone[i], g.floor[i], g.cap[i])
        for settlement in range(settlements[i]):
            weighted = ahead.bars[i] if settlement else ahead.steps[i]
            for p in range(paths):
                integral[p] = 0.0 if settlement else ahead.known[i]
            for age in range(weighted - 1 + (0 if settlement else ahead.stale[i]), -1, -1):
                push = _market_term(fits, i, t)
                for p in range(paths):
                    drawn[p] = push
                for k in range(lags):
                    coefficient, slot = fits.coefficients[i, k], (t + lags - 1 - k) % lags
                    if abs(coefficient) > _NEGLIGIBLE_WEIGHT:
                        for p in range(paths):
                            drawn[p] += coefficient * ring[slot, p]
                weight = _weight(ahead, i, age) if age < weighted else 0.0
                slot, row = t % lags, shocks.start[i] + t
                for p in range(paths):
                    shock = spread * (shocks.bank[row, p] + shocks.offset[i, p])
                    ring[slot, p] = min(max(drawn[p], low), high) + shock
                for p in range(paths):
                    integral[p] += weight * (mean + ring[slot, p])
                t += 1
            for p in range(paths):
                sums[i, p] += pay(integral[p], terms)
    return sums
