"""Online calibration: bands widen when outcomes fall outside them too often, and narrow if not."""

import math

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import in_place, inlined

LEAST_DF, MOST_DF = 2, 30
CDF_CELLS = 512

# For the next settlement, each a settlement.
WIDTH_GAIN, TAIL_GAIN, FORGETTING = 0.008, 0.001, 0.0003
# For sums, each for one horizon's worth of matured forecasts.
BAND_GAINS, BAND_FORGETTING = (0.04, 0.06, 0.08), 0.004
BIAS_FORGETTING = 0.2

BANDS = (0.5, 0.8, 0.95)
LEVELS = (0.0, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 1.0)


@inlined
def _look_up(cdf: Floats, df: int, z: float) -> float:
    z = min(max(z, -1e6), 1e6)
    place = (1 + z / (1 + abs(z))) * (CDF_CELLS / 2)
    cell = int(place)
    return float(cdf[df, cell] + (place - cell) * (cdf[df, cell + 1] - cdf[df, cell]))


@inlined
def _shortfall(band: float, start: float, end: float) -> float:
    """Return the band's nominal share, less the share of the PIT interval that lies in it."""
    first, last = 0.5 - band / 2, 0.5 + band / 2
    if end - start < 1e-9:
        return band - (first <= start <= last)
    return band - max(min(end, last) - max(start, first), 0.0) / (end - start)


@in_place
def calibrate_student_t(
    low: Floats, high: Floats, units: Floats, cdf: Floats, scale: Floats, tail: Floats
) -> None:
    """Calibrate `scale` in place, and replace `tail` (1 / df) by whole degrees of freedom.

    `low` and `high` bound each error, and are NaN while it is unknown. By degrees of freedom,
    `units` converts the scale, and `cdf` holds F on a grid of z / (1 + |z|).
    """
    width, extra_tail = 1.0, 0.0
    for i in range(len(low)):
        df = int(1 / min(max(tail[i] + extra_tail, 1 / MOST_DF), 1 / LEAST_DF) + 0.5)
        scale[i], tail[i] = scale[i] * width * units[df], df
        if math.isnan(low[i] + scale[i]):
            continue
        start, end = _look_up(cdf, df, low[i] / scale[i]), _look_up(cdf, df, high[i] / scale[i])
        inner = _shortfall(BANDS[0], start, end)
        middle = _shortfall(BANDS[1], start, end)
        outer = _shortfall(BANDS[2], start, end)
        width *= 1 + WIDTH_GAIN * (inner + middle)
        width = min(max(width + FORGETTING * (1 - width), 0.2), 5.0)
        extra_tail += TAIL_GAIN * (3 * outer + 0.5 * middle - inner) - FORGETTING * extra_tail
        extra_tail = min(max(extra_tail, -0.5), 0.5)


@inlined
def _pit(q: Floats, i: int, outcome: float) -> tuple[float, float]:
    """Return the levels between which an outcome lies among the quantiles of step i."""
    below = not_above = 0
    for k in range(7):
        below += q[k, i] < outcome
        not_above += q[k, i] <= outcome
    if below == not_above:
        return LEVELS[below], LEVELS[below + 1]
    # A point mass that takes in an outermost quantile runs on to the end.
    tied = not_above - below > 1
    start = 0.0 if tied and below == 0 else LEVELS[below + 1]
    end = 1.0 if tied and not_above == 7 else LEVELS[not_above]
    return start - 1e-6, end + 1e-6


@inlined
def _collapse(value: float, inner: float, half_flat: float, reach: float) -> float:
    """Collapse the stretched flat to zero, for a quantile whose neighbour `inner` is below it.

    A point mass can only start and end at the levels of the quantiles, so it would always be cut
    short. To offset that, a quantile just above the flat is rounded onto it if its neighbour is on
    it: as far as `reach` times that neighbour's distance from the edge.
    """
    beyond = abs(value) - half_flat
    allowed = reach * (half_flat - inner) if abs(inner) <= half_flat else 0.0
    return math.copysign(beyond, value) if beyond > allowed else 0.0


@in_place
def calibrate_quantiles(
    outcome: Floats,
    weight: Floats,
    matured: Ints,
    half_flat: Floats,
    reach: Floats,
    bias_gain: float,
    widths: Floats,
    mean: Floats,
    q: Floats,
) -> None:
    """Calibrate the mean and seven quantiles `q` in place, and collapse their stretched flat.

    Each central band is scaled about the median by its entry of `widths`, and all are moved by a
    bias, in half interquartile ranges. Step i learns from the first `matured[i]` outcomes.
    """
    j, bias = 0, 0.0
    for i in range(len(outcome)):
        while j < matured[i]:
            start, end = _pit(q, j, outcome[j])
            for k in range(3):
                change = BAND_GAINS[k] * _shortfall(BANDS[k], start, end) * widths[k]
                change += BAND_FORGETTING * (1 - widths[k])
                widths[k] = min(max(widths[k] + weight[j] * change, 0.2), 5.0)
            bias += weight[j] * bias_gain * (start + end - 1 - BIAS_FORGETTING * bias)
            j += 1

        median, move = q[3, i], bias * 0.5 * (q[4, i] - q[2, i])
        lower = upper = centre = median + move
        mean[i] += move
        q[3, i] = _collapse(centre, centre, half_flat[i], 0.0)
        for k in range(3):
            inner, lower = lower, min(centre + widths[k] * (q[2 - k, i] - median), lower)
            q[2 - k, i] = -_collapse(-lower, -inner, half_flat[i], reach[i])
            inner, upper = upper, max(centre + widths[k] * (q[4 + k, i] - median), upper)
            q[4 + k, i] = _collapse(upper, inner, half_flat[i], reach[i])
