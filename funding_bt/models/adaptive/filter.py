"""A first forecast of the premium integral, from a regression that learns at every settlement.

The next integral is regressed on running levels of the past ones. The coefficients start from a
prior, and each error is weighed by the inverse of its expected variance. A rate on a flat only
bounds its integral, which is then taken to be its expected value within the bounds.
"""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.models.adaptive._kernels.regression import Gains, Regression, run_filter
from funding_bt.models.adaptive.steps import Steps


class Filtered(NamedTuple):
    """What the filter knows before each step, in units of the premium integral."""

    loc: Floats  # the expected integral
    scale: Floats  # its expected absolute error
    last: Floats
    medium: Floats
    slow: Floats


def filter_integral(steps: Steps, gains: Gains, regression: Regression) -> Filtered:
    """Forecast each step's integral from the settlements before it."""
    beta, out = np.array(regression.prior), np.empty((len(Filtered._fields), len(steps)))
    state = (beta, np.zeros((len(beta), len(beta) + 1)), np.zeros(24), np.ones(28))
    data = (steps.low, steps.high, steps.g.interest, steps.g.dead_zone, steps.hour, steps.weekend)
    run_filter(*data, gains, regression, *state, out)
    return Filtered(*out)
