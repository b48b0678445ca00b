"""What bars finer than the interval add: the latest level and, at a lead, the part already seen."""

from collections.abc import Iterator

import numpy as np

from funding_bt.arrays import Floats, Ints, count_until, value_counts
from funding_bt.compiling import compiled
from funding_bt.market.series import Series
from funding_bt.models.adaptive.constants import Constants
from funding_bt.models.adaptive.filter import HINTS, Filtered, sharpen
from funding_bt.models.inputs import InputSeries, choose_inputs, forecast_weights
from funding_bt.models.interface import Targets
from funding_bt.times import HOUR

_RECENT = 8 * HOUR


def corrected_by_bars(
    series: Series,
    lead: int | None,
    low: Floats,
    high: Floats,
    filtered: Filtered,
    constants: Constants,
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Groups of settlements that had fresh bars, each with its new locations and scales."""
    for inputs, rows, asked in _with_fresh_bars(series, lead):
        loc, scale = filtered.loc[rows], filtered.scale[rows]
        stop = count_until(inputs.time, asked.origin)
        ahead = forecast_weights(inputs, asked, stop, loc, series.venue.sample_seconds)
        known, weight, interval = ahead.known, ahead.weight, int(asked.hours[0]) * HOUR
        left = min(lead or interval, interval)
        c = constants.lead if left < interval else constants.bars
        decay = 0.5 ** (inputs.width / left / np.array(c.half_lives))
        # What is left to forecast is the weighted mean of the premiums still to come.
        bounds = (low[rows] - known) / weight, (high[rows] - known) / weight
        rest, spread = sharpen(
            _hints(inputs.value, stop, decay, loc, scale), *bounds, loc, scale, c
        )
        yield rows, known + weight * rest, weight * spread


def _with_fresh_bars(
    series: Series, lead: int | None
) -> Iterator[tuple[InputSeries, Ints, Targets]]:
    """Past settlements are seen at the same lead as the targets, so that what is learnt applies."""
    if all(bars.width >= HOUR * series.hours.max() for bars in series.bars):
        return
    previous, time = series.time[:-1], series.time[1:]
    origin = previous if lead is None else np.maximum(previous, time - lead)
    past = Targets(origin, time, series.hours[1:], series.terms.take(slice(1, None)))
    usable = past.terms.uses_premium & (series.follows[1:] | (origin > previous))
    for inputs, served in choose_inputs(series, origin, past.hours, usable, _RECENT, hourly=False):
        if inputs.bars is None:
            continue
        rows = np.arange(len(past))[served]
        age = origin[rows] - inputs.time[count_until(inputs.time, origin[rows]) - 1]
        fresh = age < np.maximum(inputs.width, (time - origin)[rows] / 8)
        rows = rows[fresh & (inputs.width < past.hours[rows] * HOUR)]
        for hours in value_counts(past.hours[rows]):
            alike = rows[past.hours[rows] == hours]
            yield inputs, alike + 1, past.take(alike)


@compiled
def _hints(values: Floats, stop: Ints, decay: Floats, loc: Floats, scale: Floats) -> Floats:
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
