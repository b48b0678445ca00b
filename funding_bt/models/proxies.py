"""The recurrent and attention proxies: linear recursions on the last T hourly deviations."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Floats, Ints, compiled, tally
from funding_bt.models.gaussian import Details, GaussianModel, View
from funding_bt.models.interface import Pool
from funding_bt.models.lag_fits import fit_attention, fit_recurrent
from funding_bt.models.rolling import Levels, lag_products
from funding_bt.models.tracks import Ahead

_BATCH_FLOATS = 1 << 18  # lag products held at once


class Proxy(GaussianModel, frozen=True):
    """`guard` holds each step within the window's range, and the scale within its width."""

    lags: Annotated[int, Meta(ge=1, le=128)] = 32
    guard: bool = True

    hourly: ClassVar[bool] = True

    def fit(self, products: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """The weights of the lags and the residual variance, for each window."""
        raise NotImplementedError

    def moments(
        self, view: View, ahead: Ahead, pool: Pool, details: Details
    ) -> tuple[Floats, Floats]:
        track, windows, levels = view.track, view.windows, view.levels
        allowed = np.minimum(self.lags, (windows.stop - windows.start) // 4)
        varied = levels.high > levels.low
        excess = np.zeros(len(allowed))
        deviation = np.where(~varied & (allowed > 0), 0.0, np.nan)
        step = track.time // track.width if track.width else np.cumsum(2 - track.follows)
        for lags in tally(allowed[varied & (allowed > 0)]):
            for rows in _batches(np.flatnonzero(varied & (allowed == lags)), windows.split, lags):
                here, level = windows.take(rows), levels.take(rows)
                weights, variance = self.fit(
                    *lag_products(track.value, track.unbroken, here, level.mean, lags)
                )
                excess[rows], deviation[rows] = _run_forward(
                    track.value, step, here.stop, level, weights, variance, ahead.take(rows),
                    self.guard,
                )  # fmt: skip
        for lags, count in tally(allowed[~np.isnan(deviation)]).items():
            details["lags"][str(lags)] += count
        return excess, deviation


class Recurrent(Proxy, frozen=True):
    """Lag weights that decay geometrically: the least that a recurrent network can be."""

    def fit(self, products: Floats, rows: Ints) -> tuple[Floats, Floats]:
        return fit_recurrent(products, rows)


class Attention(Proxy, frozen=True):
    """A free weight for each lag: the least that linear attention can be."""

    def fit(self, products: Floats, rows: Ints) -> tuple[Floats, Floats]:
        return fit_attention(products, rows)


def _batches(rows: Ints, split: Ints, lags: int) -> Iterator[Ints]:
    """Batches that fit in the cache, cut only between windows that share no work."""
    splits, size, first = split[rows], _BATCH_FLOATS // (lags + 1) ** 2, 0
    while first < len(rows):
        last = min(first + size, len(rows)) - 1
        end = int(np.searchsorted(splits, splits[last], side="right"))
        yield rows[first:end]
        first = end


@compiled
def _run_forward(
    values: Floats,
    step: Ints,
    stop: Ints,
    levels: Levels,
    weights: Floats,
    variance: Floats,
    ahead: Ahead,
    guard: bool,
) -> tuple[Floats, Floats]:
    """Run each fitted recursion to its target, and weigh its path and its impulse response.

    `step` numbers the observations so that gaps show. The recursion also bridges any lag that is
    missing, from the lags before it.
    """
    size, lags = weights.shape
    excess, deviation = np.empty(size), np.empty(size)
    longest = (ahead.stale + ahead.steps).max()
    path, reach = np.empty(lags + longest), np.empty(longest)
    for i in range(size):
        mean, length = levels.mean[i], ahead.stale[i] + ahead.steps[i]
        low = levels.low[i] - mean if guard else -np.inf
        high = levels.high[i] - mean if guard else np.inf
        for t in range(lags + length):
            path[t] = np.nan
        latest = stop[i] - 1
        for point in range(latest, latest - lags, -1):
            slot = lags - 1 - (step[latest] - step[point])
            if slot >= 0:
                path[slot] = values[point] - mean
        for t in range(lags + length):
            if np.isnan(path[t]):
                predicted = 0.0
                for k in range(min(lags, t)):
                    predicted += weights[i, k] * path[t - 1 - k]
                path[t] = min(max(predicted, low), high)

        # reach[age] is what a shock `age` steps before the target adds to the weighted sum.
        total, squares, all_weight = 0.0, 0.0, 0.0
        for age in range(length):
            weight = 0.0
            if age < ahead.steps[i]:
                weight = ahead.last_weight[i] - age * ahead.weight_step[i]
            all_weight += weight
            total += weight * path[lags + length - 1 - age]
            for k in range(min(lags, age)):
                weight += weights[i, k] * reach[age - 1 - k]
            reach[age] = weight
            squares += weight * weight
        excess[i], deviation[i] = total, np.sqrt(variance[i] * squares)
        widest = all_weight * (high - low)
        if variance[i] >= 0 and not deviation[i] <= widest:
            deviation[i] = widest
    return excess, deviation
