"""A slow, obvious twin of the adaptive filter, straight from docs/adaptive.md."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
from scipy import stats

from funding_bt.models.adaptive.constants import CONSTANTS


def read(low, high, loc, scale):
    if low == high:
        return low, abs(low - loc)
    distribution, bounds = stats.t(4), {"lb": (low - loc) / scale, "ub": (high - loc) / scale}
    mean, size = (distribution.expect(f, conditional=True, **bounds) for f in (lambda z: z, abs))
    return loc + scale * mean, scale * size


def locations(series):
    """The filter's expected integral for each settlement time."""
    g = series.terms.transform
    lows, highs = g._replace(cap=np.maximum(g.cap, series.rate)).invert(series.rate)
    last = (lows[0] + highs[0]) / 2
    levels, errors = np.full(3, last), np.full(3, 1e-4)
    daily, factors = defaultdict(float), defaultdict(lambda: 1.0)
    learners = {c: (np.zeros((7, 7)), np.zeros(7), np.array(c.prior)) for c in CONSTANTS[:2]}
    expected = {}
    for i in range(1, len(series.time)):
        c = CONSTANTS.hourly if series.hours[i] == 1 else CONSTANTS.longer
        xx, xy, beta = learners[c]
        fast, medium, slow = levels
        hour, on_flat = series.time[i] // 3600 % 24, lows[i - 1] < highs[i - 1]
        weekend = datetime.fromtimestamp(series.time[i] - 1, UTC).weekday() >= 5
        keys = [("hour", hour), ("weekend", weekend), ("flat", on_flat)]
        mixed = np.average(errors, weights=c.error_shares)
        usual = max((1 - c.stretch) * mixed + c.stretch * abs(last - medium), 2e-6)
        factor = np.prod([factors[key] for key in keys])
        zone = g.interest[i] - g.dead_zone[i], g.interest[i] + g.dead_zone[i]
        x = np.array(
            [last - fast, np.clip(last - fast, -usual, usual), fast - medium, slow - medium,
             fast - np.clip(fast, *zone), daily[hour], on_flat * usual]
        )  # fmt: skip
        expected[series.time[i]] = loc = medium + beta @ x

        scale = usual * factor
        last, error = read(lows[i], highs[i], loc, scale)
        weight = 1 / (scale**2 + error**2 / c.robustness)
        xx[:] = (1 - 1 / c.memory) * xx + weight * np.outer(x, x)
        xy[:] = (1 - 1 / c.memory) * xy + weight * x * (last - medium)
        matrix, vector = xx + c.trust * np.eye(7), xy + c.trust * np.array(c.prior)
        beta[:] = np.linalg.solve(np.tril(matrix), vector - np.triu(matrix, 1) @ beta)
        deviation = np.clip(last - loc + beta[5] * daily[hour], -2 * usual, 2 * usual)
        daily[hour] += c.daily * (deviation - daily[hour])
        for key, rate in zip(keys, c.factor_rates, strict=True):
            factors[key] += rate * (
                factors[key] * (min(error / scale, 5) - 1) + (1 - factors[key]) / 2
            )

        limit, error = c.outlier * usual, error / factor
        tame = fast + np.clip(last - fast, -limit, limit)
        levels += np.maximum([c.fast, c.medium, c.slow], 1 / (i + 1)) * (tame - levels)
        rates = np.maximum([c.quick_error, c.calm_error, c.long_error], 1 / (i + 1))
        errors += rates * (np.array([error, min(error, limit), min(error, limit)]) - errors)
    return expected
