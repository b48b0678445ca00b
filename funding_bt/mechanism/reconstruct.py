"""Rebuilding settled rates from the premiums of their own intervals."""

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.mechanism.kernel import Bars, kernel_weights, observed_integral
from funding_bt.mechanism.terms import Terms
from funding_bt.times import HOUR

LEAST_WEIGHT_SEEN = 0.9


def reconstruct(bars: Bars, time: Ints, hours: Ints, terms: Terms, sample_seconds: int) -> Floats:
    """The unrounded rate that the rule gives each settlement; NaN where too few bars exist."""
    rates = np.full(len(time), np.nan)
    rows = np.flatnonzero(hours * HOUR % bars.width == 0)
    weights = kernel_weights(terms.linear[rows], hours[rows], bars.width, sample_seconds)
    total, weight = observed_integral(bars, weights, time[rows], time[rows])
    seen = weight >= LEAST_WEIGHT_SEEN
    rates[rows[seen]] = terms.transform.take(rows[seen]).apply(total[seen] / weight[seen])
    return rates
