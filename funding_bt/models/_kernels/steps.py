"""Laying observations and targets on a grid of equal steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Bools, Floats, Ints, Rows, advance
from funding_bt.compiling import ZERO, compiled, in_place
from funding_bt.mechanism.kernel import Bars
from funding_bt.times import HOUR

GOOD_COVER, LEAST_COVER = 0.9, 0.5


class ForecastWeights(NamedTuple):
    """Each target as a weighted sum of its input's future: `known` + Σ weight·value over `steps`.

    The last step weighs `last_weight`, and each before it `weight_step` less. `stale` steps that
    carry no weight come first, between the latest observation and the weighted ones. A whole
    interval has `bars` steps.
    """

    known: Floats
    stale: Ints
    steps: Ints
    last_weight: Floats
    weight_step: Floats
    bars: Ints

    @property
    def weight(self) -> Floats:
        """The sum of the weights of the steps to come."""
        steps = self.steps.astype(np.float64)
        return steps * (self.last_weight - self.weight_step * (0.5 * (steps - 1)))

    def take(self, rows: Rows) -> "ForecastWeights":
        return ForecastWeights(*(column[rows] for column in self))  # type: ignore[arg-type]


@compiled
def hourly_means(time: Ints, value: Floats) -> tuple[Ints, Floats]:
    """Return the end of each hour that has values, and their mean."""
    most = min(len(time), (time[-1] - time[0]) // HOUR + 2)
    closes, means, count, first = np.empty(most, np.int64), np.empty(most), 0, ZERO
    while first < len(time):
        closes[count] = -(-time[first] // HOUR) * HOUR
        stop, total = advance(time, first, closes[count]), 0.0
        for point in range(np.uint64(first), np.uint64(stop)):
            total += value[point] - value[first]  # offsets keep a constant exact
        means[count] = value[first] + total / (stop - first)
        count, first = count + 1, stop
    return closes[:count], means[:count]


@in_place
def prefer_bars(
    bars: Bars,
    number: int,
    origins: Ints,
    hours: Ints,
    use_premium: Bools,
    span: int,
    choice: Ints,
    grade: NDArray[np.int8],
) -> None:
    """Choose these bars wherever they cover the window to a higher grade than finer ones do."""
    start, stop, share, divides = ZERO, ZERO, bars.width / span, HOUR % bars.width == 0
    for i in range(len(origins)):
        start = advance(bars.close, start, origins[i] - span)
        stop = advance(bars.close, stop, origins[i])
        cover = (stop - start) * share + 1e-9
        quality = (cover >= LEAST_COVER) + (cover >= GOOD_COVER)
        if quality > grade[i] and use_premium[i] and (divides or hours[i] * HOUR % bars.width == 0):
            choice[i], grade[i] = number, quality


@compiled
def count_steps(
    time: Ints, width: int, stop: Ints, origins: Ints, targets: Ints, bars: Ints
) -> tuple[Ints, Ints]:
    """Count the steps from the latest bar to each target: stale ones, then weighted ones."""
    stale, steps = np.empty(len(stop), np.int64), np.empty(len(stop), np.int64)
    for i in range(len(stop)):
        latest, stale[i], steps[i] = time[np.uint64(stop[i] - 1)], 0, bars[i]
        if latest != origins[i] or targets[i] - latest != bars[i] * width:  # dividing is slow
            steps[i] = min(bars[i], -((origins[i] - targets[i]) // width))
            stale[i] = (targets[i] - latest) // width - steps[i]
    return stale, steps
