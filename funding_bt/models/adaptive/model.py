"""`adaptive`: one Student-t law for the premium integral, on any data and at any lead."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, compiled, count_until, tally
from funding_bt.market.series import Series
from funding_bt.mechanism.law import Samples, StudentT
from funding_bt.models.adaptive import filter as filtering
from funding_bt.models.adaptive.calibration import calibrate
from funding_bt.models.adaptive.constants import CONSTANTS, Constants
from funding_bt.models.adaptive.filter import HINTS
from funding_bt.models.adaptive.market import Surprises, market_hints, pool_surprises
from funding_bt.models.adaptive.paths import summed_paths
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.models.tracks import Track, choose_tracks, look_ahead
from funding_bt.times import HOUR

_RECENT = 8 * HOUR


class Adaptive(Model, frozen=True):
    """A self-calibrating filter on the premium integral that learns from all earlier history."""

    input: Literal["auto", "rates"] = "auto"
    market: bool = True

    @property
    def constants(self) -> Constants:
        return CONSTANTS

    @property
    def pools(self) -> bool:
        return self.market

    def summarise(self, series: Series, origins: Ints) -> Surprises:
        filtered = self._filter(series, *self._bounds(series)[:2], remember=False)
        return Surprises(series.symbol, series.time, series.hours, filtered.surprise)

    def pool(self, origins: Ints, summaries: Sequence[Surprises]) -> Pool:
        return pool_surprises(summaries)

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        if len(targets) and targets.time[-1] > series.time[-1]:
            series = series.extended(int(targets.time[-1]), int(targets.hours[-1]))
        constants = self.constants
        low, high, measured = self._bounds(series)
        filtered = self._filter(series, low, high, remember=targets.horizon is not None)
        loc, scale = filtered.loc, filtered.scale
        if pool.members:
            c = constants.market
            hints = market_hints(
                series, filtered.surprise, pool, 0.5 ** (1 / np.array(c.half_lives))
            )
            # Surprises are in units of the scale as it was before them.
            hints = hints[1:] * np.fmin(scale[:-1], scale[1:])[:, None]
            later = hints, low[1:], high[1:], loc[1:], scale[1:]
            loc[1:], _ = filtering.sharpen(*later, c)
        from_premium = np.append(False, measured[:-1])
        for track, rows, asked in self._with_fresh_bars(series, targets.lead):
            stop = count_until(track.time, asked.origin)
            ahead = look_ahead(track, asked, stop, loc[rows], series.venue.sample_seconds)
            known, weight = ahead.known, ahead.weight
            left = min(targets.lead or _RECENT, int(asked.hours[0]) * HOUR)
            c = constants.lead if left < asked.hours[0] * HOUR else constants.bars
            halves = np.array(c.half_lives) * left / track.width
            hints = _bar_hints(track.value, stop, 0.5 ** (1 / halves), loc[rows], scale[rows])
            # What is left to forecast is the weighted mean of the premiums still to come.
            bounds = (low[rows] - known) / weight, (high[rows] - known) / weight
            rest, spread = filtering.sharpen(hints, *bounds, loc[rows], scale[rows], c)
            loc[rows], scale[rows] = known + weight * rest, weight * spread
            from_premium[rows] = True
        factor, df = calibrate((low - loc) / scale, (high - loc) / scale, constants.calibration)

        rows = count_until(series.time, targets.time) - 1
        law = StudentT(loc[rows], (scale * factor)[rows], df[rows])
        skip = np.where(rows > 0, Skip.NONE, Skip.TOO_FEW_OBSERVATIONS)
        if targets.horizon is not None and len(rows):
            paths = summed_paths(targets, law, factor[rows], filtered.states[rows], constants)
            return Forecast(Samples.of(paths), from_premium[rows], from_premium[rows], skip)
        return Forecast(law, np.ones(len(rows), bool), from_premium[rows], skip)

    def _filter(
        self, series: Series, low: Floats, high: Floats, *, remember: bool
    ) -> filtering.Filtered:
        g, c = series.terms.transform, self.constants
        return filtering.follow(
            series.time, series.hours, low, high, g, c.hourly, c.longer, remember
        )

    def _bounds(self, series: Series) -> tuple[Floats, Floats, Bools]:
        """What each settlement says of its integral, and whether its premiums were there too."""
        g = series.terms.transform
        # A rate beyond the assumed cap shows that the cap was wrong, not that A was infinite.
        widened = g._replace(floor=np.fmin(g.floor, series.rate), cap=np.fmax(g.cap, series.rate))
        low, high = widened.invert(series.rate)
        measured = ~np.isnan(series.integrals + series.rate) & (self.input == "auto")
        reading = np.minimum(np.maximum(series.integrals, low), high)
        return np.where(measured, reading, low), np.where(measured, reading, high), measured

    def _with_fresh_bars(
        self, series: Series, lead: int | None
    ) -> Iterator[tuple[Track, Ints, Targets]]:
        """The settlements before which there were recent bars finer than their interval.

        Past ones are seen at the same lead as the targets, so that what is learnt applies.
        """
        if self.input == "rates" or all(
            bars.width >= HOUR * series.hours.max() for bars in series.bars
        ):
            return
        origin = (
            series.time[:-1]
            if lead is None
            else np.maximum(series.time[:-1], series.time[1:] - lead)
        )
        past = Targets(origin, series.time[1:], series.hours[1:], series.terms.take(slice(1, None)))
        usable = past.terms.uses_premium & (series.follows[1:] | (origin > series.time[:-1]))
        for track, served in choose_tracks(
            series, origin, past.hours, usable, _RECENT, hourly=False
        ):
            if track.bars is None:
                continue
            rows = np.arange(len(past))[served]
            age = origin[rows] - track.time[count_until(track.time, origin[rows]) - 1]
            fresh = age < np.maximum(track.width, (past.time - origin)[rows] / 8)
            rows = rows[fresh & (track.width < past.hours[rows] * HOUR)]
            for hours in tally(past.hours[rows]):
                alike = rows[past.hours[rows] == hours]
                yield track, alike + 1, past.take(alike)


@compiled
def _bar_hints(values: Floats, stop: Ints, decay: Floats, loc: Floats, scale: Floats) -> Floats:
    """How far an exponential mean of the bars before each `stop` is from `loc`, for each `decay`.

    A mean counts for less the more of the bars' noise it holds, as against the filter's `scale`.
    """
    hints, running = np.empty((len(stop), HINTS)), np.full(HINTS, values[0])
    point, noise = 1, 0.0
    for i in range(len(stop)):
        while point < stop[i]:
            change = abs(values[point] - values[point - 1])
            noise += max(1 - decay[HINTS - 1], 1 / point) * (change - noise)
            point += 1
            for j in range(HINTS):
                running[j] += max(1 - decay[j], 1 / point) * (values[point - 1] - running[j])
        for j in range(HINTS):
            left_over = 0.5 * noise * noise * (1 - decay[j]) / (1 + decay[j])
            hints[i, j] = (running[j] - loc[i]) / (1 + left_over / (scale[i] * scale[i]))
    return hints
