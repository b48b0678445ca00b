"""The distribution of the next settlement's premium integral: a Student's t."""

from functools import cache
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.distributions.closed_forms import standard_cdf
from funding_bt.distributions.families import standard_quantiles
from funding_bt.models.adaptive._kernels.calibration import (
    CDF_CELLS,
    LEAST_DF,
    MOST_DF,
    calibrate_student_t,
)
from funding_bt.models.adaptive._kernels.network import Singles
from funding_bt.models.adaptive.filter import Filtered
from funding_bt.models.adaptive.parameters import weighted_sum
from funding_bt.models.adaptive.steps import Steps
from funding_bt.models.adaptive.widening import widening

PIVOT = 0.85  # the quantile that stays put when the tails change
NARROW_WIDENING, LARGE_WIDENING = 0.3, 0.1


class Integral(NamedTuple):
    """A forecast of each step's integral. The scale is that of a t with 4 degrees of freedom."""

    loc: Floats
    scale: Floats
    tail: Floats  # 1 / degrees of freedom


def anchors(filtered: Filtered) -> Singles:
    """Return the directions in which the network can move the filter's loc, in its scales."""
    levels = np.array([filtered.last, filtered.medium, filtered.slow])
    distances = 0.3 * ((levels - filtered.loc) / filtered.scale).clip(-8, 8)
    return np.vstack([np.ones(len(filtered.loc)), distances], dtype=np.float32)


def read_outputs(outputs: Singles, directions: Singles) -> tuple[Singles, Singles, Singles]:
    """Turn the network's outputs into a shift of the loc, a factor on the scale, and a tail."""
    count = len(directions)
    shift = weighted_sum(outputs[:count], directions)
    heaviness = 1 / (1 + np.exp(-outputs[count + 1].clip(-9, 9)))
    tail = 1 / MOST_DF + heaviness * (1 / LEAST_DF - 1 / MOST_DF)
    return shift, np.exp(outputs[count].clip(-4, 4)), tail


def refine(filtered: Filtered, outputs: Singles) -> Integral:
    """Correct the filter's forecast by the network's outputs."""
    shift, factor, tail = read_outputs(outputs, anchors(filtered))
    loc = filtered.loc + shift * filtered.scale
    return Integral(loc, factor * filtered.scale, tail.astype(np.float64))


def calibrate(steps: Steps, forecast: Integral) -> tuple[Floats, Floats, Floats]:
    """Return the loc, scale and degrees of freedom, adjusted by how earlier bands have held."""
    loc, scale, tail = forecast
    width, size = scale * steps.g.slope * steps.to_bp, steps.g.apply(loc) * steps.to_bp
    scale, df = scale * widening(steps, width, size, NARROW_WIDENING, LARGE_WIDENING), tail.copy()
    low, high = steps.rate_bounds  # bands are judged on the rate, whatever the premiums say
    calibrate_student_t(low - loc, high - loc, *_tables(), scale, df)
    return loc, scale, df


@cache
def _tables() -> tuple[Floats, Floats]:
    """Return, by degrees of freedom, the scale that keeps the pivot, and F on a grid."""
    squashed = np.linspace(-1, 1, CDF_CELLS + 1).clip(-1 + 1e-9, 1 - 1e-9)
    z = squashed / (1 - np.abs(squashed))
    cdf = [standard_cdf(z, max(df, LEAST_DF)) for df in range(MOST_DF + 1)]
    pivots = standard_quantiles(PIVOT)
    return pivots[4] / pivots, np.array(cdf)
