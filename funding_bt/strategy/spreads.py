"""The distribution of the difference between two legs' funding, which tend to move together."""

from functools import cache
from statistics import NormalDist

import numpy as np

from funding_bt.arrays import Floats, Ints, count_until
from funding_bt.distributions.families import QUANTILES, interpolate
from funding_bt.market.series import Series
from funding_bt.strategy.legs import sums_between
from funding_bt.times import DAY

ERROR_DAYS, FEWEST_ERRORS = 90, 10
_DRAWS, _LATTICE_STEP = 2584, 1597  # neighbouring Fibonacci numbers spread points evenly
_LEVELS = tuple((np.arange(_DRAWS) + 0.5) / _DRAWS)


def daily_errors(series: Series, moment: int, window: int) -> Floats:
    """Return the errors of trailing funding on each of the last whole UTC days, or NaN."""
    starts: Ints = (moment // DAY - np.arange(ERROR_DAYS, 0, -1)) * DAY
    paid = sums_between(series.time, series.rate, starts, starts + DAY)
    before = sums_between(series.time, series.rate, starts - window, starts)
    settled = count_until(series.time, starts + DAY) > count_until(series.time, starts)
    known = settled & (starts - window >= series.time[0])
    return np.where(known, paid - before * DAY / window, np.nan).round(12)


def error_correlation(one: Floats, other: Floats) -> float | None:
    """Return the Gaussian-copula correlation of two contracts' `daily_errors`.

    Ranks are used, as a few wild errors would otherwise decide it. It is None where the common
    days are too few, or the errors do not vary.
    """
    common = ~np.isnan(one + other)
    one, other = one[common], other[common]
    if len(one) < FEWEST_ERRORS or not (np.ptp(one) and np.ptp(other)):
        return None
    spearman = np.corrcoef(_ranks(one), _ranks(other))[0, 1]
    return float(2 * np.sin(np.pi * spearman / 6))


def _ranks(values: Floats) -> Floats:
    """Rank values from zero, giving ties their average rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - 1) / 2


def difference_draws(one: Floats, other: Floats, correlation: float) -> Floats:
    """Return equally likely values of `one` − `other`, each given by its `QUANTILES`.

    A Gaussian copula joins the two. The draws lie on a lattice, so they are the same every time.
    """
    scores = _normal_scores()
    noise = scores[np.arange(_DRAWS) * _LATTICE_STEP % _DRAWS]
    partner = correlation * scores + np.sqrt(max(1 - correlation**2, 0)) * noise
    first, second = interpolate(np.array([one, other]), tuple(QUANTILES.values()), _LEVELS)
    return np.asarray(first - np.interp(partner, scores, second))


@cache
def _normal_scores() -> Floats:
    return np.array([*map(NormalDist().inv_cdf, _LEVELS)])
