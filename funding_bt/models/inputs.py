"""What a window model fits on: the finest premium bars that cover the window, else the rates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Bools, Floats, Ints, Rows, advance, as_rows, count_until, value_counts
from funding_bt.compiling import compiled
from funding_bt.market.series import Series
from funding_bt.mechanism.kernel import Bars, kernel_weights, observed_integral
from funding_bt.models.interface import Targets
from funding_bt.models.rolling import Levels, Pairs, Windows, window_sums
from funding_bt.times import HOUR

GOOD_COVER, LEAST_COVER = 0.9, 0.5


@dataclass(frozen=True)
class InputSeries:
    """Ascending observations. `bars` are those they came from, or None for rates.

    Rates are held per hour, so that they compare across a change of interval.
    """

    time: Ints
    value: Floats
    follows: Bools
    width: int = 0
    bars: Bars | None = None

    @classmethod
    def of_rates(cls, series: Series) -> "InputSeries":
        return cls(series.time, series.rate / series.hours, series.follows)

    @classmethod
    def of_bars(cls, bars: Bars, *, hourly: bool) -> "InputSeries":
        """The bars themselves or, if `hourly` and they are finer, each hour's mean."""
        width, time, value = bars
        if hourly and width < HOUR and HOUR % width == 0:
            width, (time, value) = HOUR, _hourly_means(time, value)
        return cls(time, value, _follows(time, width), width, bars)

    @cached_property
    def step(self) -> Ints:
        """A number for each observation that rises by one, and by more across a gap."""
        return self.time // self.width if self.width else np.cumsum(2 - self.follows)

    def sums(self, windows: Windows, lag: int = 1) -> tuple[Levels, Pairs]:
        """Each window's level, and its sums over the pairs that are `lag` steps apart."""
        if lag == 1:
            partner = np.arange(-1, len(self.time) - 1)
            partner[~self.follows] = -1
        else:
            found = count_until(self.step, self.step - lag) - 1
            partner = np.where(self.step[found] == self.step - lag, found, -1)
        return window_sums(self.value, partner, lag, windows)

    @cached_property
    def unbroken(self) -> Ints:
        """How many observations directly precede each one."""
        starts = np.flatnonzero(~self.follows)
        return np.arange(len(self.time)) - np.repeat(starts, np.diff(starts, append=len(self.time)))


@compiled
def _follows(time: Ints, width: int) -> Bools:
    follows = np.zeros(len(time), np.bool_)
    for i in range(len(time) - 1):
        follows[i + 1] = time[i + 1] - time[i] == width
    return follows


@compiled
def _hourly_means(time: Ints, value: Floats) -> tuple[Ints, Floats]:
    most = min(len(time), (time[-1] - time[0]) // HOUR + 2)
    closes, means, count, first = np.empty(most, np.int64), np.empty(most), 0, 0
    while first < len(time):
        closes[count] = -(-time[first] // HOUR) * HOUR
        stop, total = advance(time, first, closes[count]), 0.0
        for point in range(np.uint64(first), np.uint64(stop)):
            total += value[point] - value[first]  # offsets keep a constant exact
        means[count] = value[first] + total / (stop - first)
        count, first = count + 1, stop
    return closes[:count], means[:count]


class ForecastWeights(NamedTuple):
    """How each target is made of a track's future: `known` + Σ weight·value over `steps` steps.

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
        return _total_weight(self.steps, self.last_weight, self.weight_step)

    def take(self, rows: Rows) -> "ForecastWeights":
        return ForecastWeights(*(column[rows] for column in self))  # type: ignore[arg-type]


@compiled
def _total_weight(steps: Ints, last: Floats, step: Floats) -> Floats:
    total = np.empty(len(steps))
    for i in range(len(steps)):
        total[i] = steps[i] * (last[i] - step[i] * 0.5 * (steps[i] - 1))
    return total


def choose_inputs(
    series: Series, origins: Ints, hours: Ints, use_premium: Bools, span: int, *, hourly: bool
) -> Iterator[tuple[InputSeries, Rows]]:
    """Each track that is needed, with the origins that it serves.

    The finest bars that cover nine tenths of the window come first, then the finest with half.
    """
    choice, grade = np.zeros(len(origins), np.int64), np.zeros(len(origins), np.int8)
    for number, bars in enumerate(series.bars, 1):
        _prefer(bars, number, origins, hours, use_premium, span, choice, grade)
    for number in value_counts(choice):
        rows = as_rows(choice == number)
        if number:
            yield InputSeries.of_bars(series.bars[number - 1], hourly=hourly), rows
        else:
            yield InputSeries.of_rates(series), rows


@compiled
def _prefer(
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
    start, stop, share, divides = 0, 0, bars.width / span, HOUR % bars.width == 0
    for i in range(len(origins)):
        start = advance(bars.close, start, origins[i] - span)
        stop = advance(bars.close, stop, origins[i])
        cover = (stop - start) * share + 1e-9
        own = (cover >= LEAST_COVER) + (cover >= GOOD_COVER)
        if own > grade[i] and use_premium[i] and (divides or hours[i] * HOUR % bars.width == 0):
            choice[i], grade[i] = number, own


def forecast_weights(
    inputs: InputSeries, targets: Targets, stop: Ints, mean: Floats, sample_seconds: int
) -> ForecastWeights:
    """Lay out the way from each origin to its target. `stop` and `mean` are its window's.

    Where an origin lies inside the target's interval, the bars seen so far stand for the part
    that has passed, or the window's mean does if there are none.
    """
    size = len(targets)
    known = np.zeros(size)
    if inputs.bars is None:
        stale, steps = np.zeros(size, np.int64), np.ones(size, np.int64)
        return ForecastWeights(
            known, stale, steps, targets.hours.astype(np.float64), np.zeros(size), steps
        )

    linear, hours = targets.terms.linear, targets.hours
    weights = kernel_weights(linear, hours, inputs.width, sample_seconds)
    stale, steps = _count_steps(
        inputs.time, inputs.width, stop, targets.origin, targets.time, weights.bars
    )
    ahead = ForecastWeights(known, stale, steps, weights.last, weights.step, weights.bars)
    if len(begun := np.flatnonzero(steps < weights.bars)):
        until = targets.time[begun] - steps[begun] * inputs.width
        average = average_so_far(inputs.bars, targets.take(begun), until, sample_seconds)
        known[begun] = (1 - ahead.weight[begun]) * np.where(np.isnan(average), mean[begun], average)
    return ahead


@compiled
def _count_steps(
    time: Ints, width: int, stop: Ints, origins: Ints, targets: Ints, bars: Ints
) -> tuple[Ints, Ints]:
    stale, steps = np.zeros(len(stop), np.int64), bars.copy()
    for i in range(len(stop)):
        latest = time[np.uint64(stop[i] - 1)]
        if latest != origins[i] or targets[i] - latest != bars[i] * width:  # dividing is slow
            steps[i] = min(bars[i], -((origins[i] - targets[i]) // width))
            stale[i] = (targets[i] - latest) // width - steps[i]
    return stale, steps


def average_so_far(bars: Bars, targets: Targets, until: Ints, sample_seconds: int) -> Floats:
    """The weighted average of the bars in each target's interval that closed by `until`, or NaN."""
    weights = kernel_weights(targets.terms.linear, targets.hours, bars.width, sample_seconds)
    total, weight = observed_integral(bars, weights, targets.time, until)
    return np.asarray(np.divide(total, weight, out=np.full(len(total), np.nan), where=weight > 0))


def running_average(series: Series, targets: Targets) -> Floats:
    """The premium so far in each target's interval, from the finest bars there; NaN without any."""
    average = np.full(len(targets), np.nan)
    for bars in series.bars:
        rows = (
            np.isnan(average)
            & targets.terms.uses_premium
            & (targets.hours * HOUR % bars.width == 0)
        )
        asked = targets.take(rows)
        average[rows] = average_so_far(bars, asked, asked.origin, series.venue.sample_seconds)
    return average
