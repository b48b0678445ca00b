"""What a window model fits on: the finest premium bars that cover the window, else the rates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows, as_rows, count_until, tally
from funding_bt.market.series import Series
from funding_bt.mechanism.kernel import Bars, kernel_weights, observed_integral
from funding_bt.models.interface import Targets
from funding_bt.times import HOUR

GOOD_COVER, LEAST_COVER = 0.9, 0.5


@dataclass(frozen=True)
class Track:
    """Ascending observations. `bars` are those they came from, or None for rates.

    Rates are held per hour, so that they compare across a change of interval.
    """

    time: Ints
    value: Floats
    follows: Bools
    width: int = 0
    bars: Bars | None = None

    @classmethod
    def of_rates(cls, series: Series) -> "Track":
        return cls(series.time, series.rate / series.hours, series.follows)

    @classmethod
    def of_bars(cls, bars: Bars, *, hourly: bool) -> "Track":
        """The bars themselves or, if `hourly` and they are finer, each hour's mean."""
        width, time, value = bars
        if hourly and width < HOUR and HOUR % width == 0:
            closes = np.arange(-(-time[0] // HOUR) * HOUR, time[-1] + HOUR, HOUR)
            stops = count_until(time, closes)
            sizes = np.diff(stops, prepend=0)
            filled = sizes > 0
            starts, sizes = (stops - sizes)[filled], sizes[filled]
            # Summing offsets from the hour's first bar keeps a constant exact.
            means = np.add.reduceat(value - np.repeat(value[starts], sizes), starts) / sizes
            width, time, value = HOUR, closes[filled], value[starts] + means
        return cls(time, value, np.append(False, time[1:] - time[:-1] == width), width, bars)

    @cached_property
    def step(self) -> Ints:
        """A number for each observation that rises by one, and by more across a gap."""
        return self.time // self.width if self.width else np.cumsum(2 - self.follows)

    def partners(self, lag: int) -> Ints:
        """The index of the observation `lag` steps before each one, or −1 if that is missing."""
        if lag == 1:
            return np.where(self.follows, np.arange(-1, len(self.time) - 1), -1)
        found = count_until(self.step, self.step - lag) - 1
        return np.where(self.step[found] == self.step - lag, found, -1)

    @cached_property
    def unbroken(self) -> Ints:
        """How many observations directly precede each one."""
        starts = np.flatnonzero(~self.follows)
        return np.arange(len(self.time)) - np.repeat(starts, np.diff(starts, append=len(self.time)))


class Ahead(NamedTuple):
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
        return self.steps * (self.last_weight - self.weight_step * (self.steps - 1) / 2)

    def take(self, rows: Rows) -> "Ahead":
        return Ahead(*(column[rows] for column in self))  # type: ignore[arg-type]


def choose_tracks(
    series: Series, origins: Ints, hours: Ints, use_premium: Bools, span: int, *, hourly: bool
) -> Iterator[tuple[Track, Rows]]:
    """Each track that is needed, with the origins that it serves.

    The finest bars that cover nine tenths of the window come first, then the finest with half.
    """
    choice = np.full(len(origins), -1)
    covers = []
    for bars in series.bars:
        held = count_until(bars.close, origins) - count_until(bars.close, origins - span)
        usable = use_premium & (hours * HOUR % bars.width == 0 if HOUR % bars.width else True)
        covers.append(held * usable * (bars.width / span))
    for least in (LEAST_COVER, GOOD_COVER):
        for number, cover in reversed(list(enumerate(covers))):
            choice[cover >= least - 1e-9] = number
    for number in tally(choice + 1):
        rows = as_rows(choice == number - 1)
        if number:
            yield Track.of_bars(series.bars[number - 1], hourly=hourly), rows
        else:
            yield Track.of_rates(series), rows


def look_ahead(
    track: Track, targets: Targets, stop: Ints, mean: Floats, sample_seconds: int
) -> Ahead:
    """Lay out the way from each origin to its target. `stop` and `mean` are its window's.

    Where an origin lies inside the target's interval, the bars seen so far stand for the part
    that has passed, or the window's mean does if there are none.
    """
    size = len(targets)
    known = np.zeros(size)
    if track.bars is None:
        stale, steps = np.zeros(size, np.int64), np.ones(size, np.int64)
        return Ahead(known, stale, steps, targets.hours.astype(np.float64), np.zeros(size), steps)

    linear, hours = targets.terms.linear, targets.hours
    weights = kernel_weights(linear, hours, track.width, sample_seconds)
    steps = np.minimum(weights.bars, -((targets.origin - targets.time) // track.width))
    stale = (targets.time - track.time[stop - 1]) // track.width - steps
    ahead = Ahead(known, stale, steps, weights.last, weights.step, weights.bars)
    if len(begun := np.flatnonzero(steps < weights.bars)):
        until = targets.time[begun] - steps[begun] * track.width
        average = average_so_far(track.bars, targets.take(begun), until, sample_seconds)
        known[begun] = (1 - ahead.weight[begun]) * np.where(np.isnan(average), mean[begun], average)
    return ahead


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
