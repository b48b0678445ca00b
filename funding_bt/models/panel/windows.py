"""Cutting a series into the rows of a batch, each holding only what was known at its origin."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from funding_bt.arrays import Floats, Ints, count_until
from funding_bt.compiling import compiled
from funding_bt.market.series import Covariate, Series
from funding_bt.models.inputs import running_average
from funding_bt.models.interface import Targets
from funding_bt.models.panel.batch import PanelBatch
from funding_bt.models.panel.context import MarketContext
from funding_bt.models.panel.features import HALF_LIVES
from funding_bt.times import DAY, HOUR

_THURSDAY = 3  # the weekday of 1970-01-01


def cut_windows(series: Series, targets: Targets, lags: int, context: MarketContext) -> PanelBatch:
    """Return a row for each target, with windows of the last `lags` settlements by its origin."""
    size, settled = len(targets), len(series.time)
    latest = count_until(series.time, targets.origin) - 1
    hours = targets.hours[:, None]

    def window(values: NDArray[Any]) -> NDArray[Any]:
        padded = np.concatenate([np.repeat(values[:1], lags - 1), values])
        return sliding_window_view(padded, lags)[latest]

    # What lies outside the series is looked up at each settlement, and then at each origin.
    moments = np.concatenate([series.time, targets.origin])

    def window_to_origin(values: Floats) -> Floats:
        rows = window(values[:settled])
        rows[:, -1] = values[settled:]
        return rows

    def rescaled(hourly: Floats) -> Floats:
        hourly *= hours
        return hourly

    hourly, g = series.rate / series.hours, targets.terms.transform
    means, changes, flat_shares = _weighted_means(series, hourly)[:, latest]
    ends = targets.time if targets.horizon is None else targets.origin + targets.horizon
    return PanelBatch(
        venue=np.full(size, series.venue.name),
        symbol=np.full(size, series.symbol),
        origin=targets.origin.astype("datetime64[s]"),
        target=ends.astype("datetime64[s]"),
        hour=targets.time % DAY // HOUR,
        weekday=(targets.time // DAY + _THURSDAY) % 7,
        hours=targets.hours,
        interest=g.flat,
        dead_zone=g.dead_zone,
        floor=g.floor,
        cap=g.cap,
        settlements=targets.settlements,
        rates=rescaled(window(hourly)),
        rate_times=window(series.time).view("datetime64[s]"),
        intervals=window(series.hours.astype(np.int16)),
        observed=np.arange(lags - 1, -1, -1) <= latest[:, None],
        premiums=window(series.integrals),
        running_premium=running_average(series, targets),
        market=rescaled(window_to_origin(context.market_mean(series, moments))),
        other_venues={
            venue: rescaled(window_to_origin(rates))
            for venue, rates in context.other_venues(series, moments)
        },
        covariates={
            name: window_to_origin(_latest_values(series.covariates.get(name), moments))
            for name in context.covariate_names
        },
        means=means * hours,
        changes=changes * hours,
        flat_shares=flat_shares,
        lead=targets.lead,
        horizon=targets.horizon,
    )


def _latest_values(covariate: Covariate | None, moments: Ints) -> Floats:
    if covariate is None:
        return np.full(len(moments), np.nan)
    known = np.searchsorted(covariate.known_at, moments, side="right")
    return np.append(np.nan, covariate.value)[known]


def _weighted_means(series: Series, hourly: Floats) -> Floats:
    """Return the means of the rate, of its absolute change and of its being on the flat."""
    g = series.terms.transform
    on_flat = np.abs(series.rate - g.flat) <= g.tolerance
    values = np.stack([hourly, np.abs(np.diff(hourly, prepend=hourly[0])), on_flat])
    return _exponential_means(series.time, values, np.array([*HALF_LIVES.values()], np.float64))


@compiled
def _exponential_means(time: Ints, values: Floats, half_lives: Floats) -> Floats:
    """Return each row of `values` averaged up to each time, with weights that halve with age."""
    means = np.empty((len(values), len(time), len(half_lives)))
    for k in range(len(half_lives)):
        weight, step, decay = 0.0, 0, 1.0
        for i in range(len(time)):
            if i and time[i] - time[i - 1] != step:
                step = time[i] - time[i - 1]
                decay = 0.5 ** (step / half_lives[k])
            weight = 1 + decay * weight
            for row in range(len(values)):
                before = means[row, i - 1, k] if i else values[row, 0]
                means[row, i, k] = before + (values[row, i] - before) / weight
    return means
