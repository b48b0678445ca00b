"""Fitting an AR(1) to each window, and the exact moments of its weighted sum."""

import numpy as np

from funding_bt.arrays import Floats, Ints, count_until
from funding_bt.compiling import compiled
from funding_bt.models._kernels.steps import ForecastWeights
from funding_bt.models._kernels.windows import EXACT_FIT, FEWEST_ROWS, PairSums
from funding_bt.times import HOUR


@compiled
def not_overdue(time: Ints, hours: Ints, origins: Ints) -> tuple[Ints, Ints]:
    """Index the origins that follow a settlement by less than its interval; give that too."""
    alive, interval = np.empty(len(origins), np.int64), np.empty(len(origins), np.int64)
    count, settled = 0, count_until(time, origins)
    for i in range(len(origins)):
        latest = settled[i] - 1
        if latest >= 0 and origins[i] - time[latest] < hours[latest] * HOUR:
            alive[count], interval[count] = i, hours[latest]
            count += 1
    return alive[:count], interval[:count]


@compiled
def shock_variance(pairs: PairSums, phi: Floats, keep_variance: bool) -> Floats:
    """Return SSE / (pairs − 1) at this φ, or what makes the process as variable as the window."""
    variance = np.empty(len(phi))
    for i in range(len(phi)):
        total = pairs.squares[i]
        residual = total - phi[i] * (2 * pairs.cross[i] - phi[i] * pairs.lagged_squares[i])
        residual = total * (1 - phi[i] * phi[i]) if keep_variance else residual
        estimate = residual / (pairs.number[i] - 1) if residual > EXACT_FIT * abs(total) else 0.0
        variance[i] = estimate if pairs.number[i] >= FEWEST_ROWS else np.nan
    return variance


@compiled
def integral_moments(
    phi: Floats, variance: Floats, start: Floats, ahead: ForecastWeights
) -> tuple[Floats, Floats]:
    """Return the mean and deviation of Σ w_j·d_j, where d_j = φ·d_(j−1) + shock and d_0 = `start`.

    With H_j = w_j + φ·H_(j+1), they are start·φ·H_1 and √(variance·Σ H_j²). Stale steps are
    steps of weight zero.
    """
    mean, deviation = np.empty(len(phi)), np.empty(len(phi))
    for i in range(len(phi)):
        response, squares = 0.0, 0.0
        for age in range(ahead.steps[i]):
            response = ahead.last_weight[i] - age * ahead.weight_step[i] + phi[i] * response
            squares += response * response
        if ahead.stale[i]:
            fade = phi[i] ** ahead.stale[i]
            squares += (phi[i] * response) ** 2 * (1 - fade * fade) / (1 - phi[i] * phi[i])
            response *= fade
        mean[i] = start[i] * phi[i] * response
        deviation[i] = np.sqrt(variance[i] * squares)
    return mean, deviation
