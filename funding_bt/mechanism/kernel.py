"""The weights with which a venue averages the premium, and the integral that they give."""

from typing import Any, NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, count_until
from funding_bt.compiling import compiled
from funding_bt.times import HOUR

LEAST_WEIGHT_SEEN = 0.9


class Bars(NamedTuple):
    """Premium bars of one width in seconds, ascending. A bar is known at its `close`."""

    width: int
    close: Ints
    premium: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the breaks in the closes, which halves a run's scratch files."""
        return _unpickled, (self.width, *to_runs(self.close, self.width), self.premium)

    def between(self, after: int, until: int) -> "Bars":
        """Return the bars that close after `after`, up to and including `until`."""
        first, stop = np.searchsorted(self.close, (after, until), side="right")
        return Bars(self.width, self.close[first:stop], self.premium[first:stop])


def to_runs(times: Ints, step: int) -> tuple[Ints, Ints]:
    """Return the first row and the first time of each run of `times` that are `step` apart.

    The times ascend on multiples of `step`, so their two ends show whether there is any break.
    """
    if len(times) and times[-1] - times[0] == (len(times) - 1) * step:
        return np.zeros(1, np.int64), times[:1].copy()
    rows = np.append(0, np.flatnonzero(np.diff(times) != step) + 1)[: len(times)]
    return rows, times[rows]


def from_runs(rows: Ints, starts: Ints, step: int, size: int) -> Ints:
    """Return the `size` times that `to_runs` was given."""
    if len(rows) == 1:
        return np.arange(starts[0], starts[0] + size * step, step)
    times = np.arange(0, size * step, step)
    times += np.repeat(starts - rows * step, np.diff(rows, append=size))
    return times


def _unpickled(width: int, rows: Ints, starts: Ints, premium: Floats) -> Bars:
    return Bars(width, from_runs(rows, starts, width, len(premium)), premium)


class Weights(NamedTuple):
    """The averaging weights of each settlement, over its interval's `bars` bars.

    The last bar weighs `last`, and each earlier one `step` less than the one after it.
    """

    bars: Ints
    last: Floats
    step: Floats


@compiled
def kernel_weights(linear: Bools, hours: Ints, width: int, sample_seconds: int) -> Weights:
    """Return weights that sum to one. A bar weighs as much as the venue's samples within it."""
    size, samples = len(hours), max(1.0, width / sample_seconds)
    weights = Weights(np.empty(size, np.int64), np.empty(size), np.empty(size))
    bars, last, step = 0, 0.0, 0.0
    for i in range(size):
        if i == 0 or hours[i] != hours[i - 1] or linear[i] != linear[i - 1]:
            bars = hours[i] * HOUR // width
            step = 2 * samples / (bars * (bars * samples + 1)) if linear[i] else 0.0
            last = 1 / bars + step * (bars - 1) / 2
        weights.bars[i], weights.last[i], weights.step[i] = bars, last, step
    return weights


def observed_integral(
    bars: Bars, weights: Weights, settlement: Ints, until: Ints
) -> tuple[Floats, Floats]:
    """Return Σ weight·premium and Σ weight over each settlement's bars that closed by `until`."""
    return _weighted_sums(bars, weights, settlement, count_until(bars.close, until))


def integrate(bars: Bars, time: Ints, hours: Ints, linear: Bools, sample_seconds: int) -> Floats:
    """Return each settlement's weighted average premium, or NaN where too few bars exist."""
    integrals = np.full(len(time), np.nan)
    rows = np.flatnonzero(hours * HOUR % bars.width == 0)
    weights = kernel_weights(linear[rows], hours[rows], bars.width, sample_seconds)
    total, weight = observed_integral(bars, weights, time[rows], time[rows])
    seen = weight >= LEAST_WEIGHT_SEEN
    integrals[rows[seen]] = total[seen] / weight[seen]
    return integrals


@compiled
def _weighted_sums(
    bars: Bars, weights: Weights, settlement: Ints, stop: Ints
) -> tuple[Floats, Floats]:
    total, weight = np.zeros(len(settlement)), np.zeros(len(settlement))
    for i in range(len(settlement)):
        opening = settlement[i] - weights.bars[i] * bars.width
        fall = weights.step[i] / bars.width
        bar, weighted, seen = stop[i] - 1, 0.0, 0.0
        while bar >= 0 and bars.close[bar] > opening:
            share = weights.last[i] - fall * (settlement[i] - bars.close[bar])
            weighted += share * bars.premium[bar]
            seen += share
            bar -= 1
        total[i], weight[i] = weighted, seen
    return total, weight
