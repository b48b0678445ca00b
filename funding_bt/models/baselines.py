"""Point forecasts that any model must beat."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Floats, count_until
from funding_bt.distributions.families import Point
from funding_bt.market.series import Series
from funding_bt.models._kernels.windows import cut_windows, decayed_means
from funding_bt.models.inputs import InputSeries, running_average
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets


class Last(Model, frozen=True):
    """The previous settled rate."""

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        settled = count_until(series.time, targets.origin)
        hourly = np.append(np.nan, InputSeries.of_rates(series).value)[settled]
        return _point(hourly * targets.hours, targets)


class Interest(Model, frozen=True):
    """The rate that the venue pays inside its dead zone."""

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        return _point(targets.terms.transform.flat, targets)


class Ewma(Model, frozen=True):
    """The exponentially weighted mean of the window's rates."""

    decay: Annotated[float, Meta(gt=0, le=1)] = 0.7

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        rates = InputSeries.of_rates(series)
        windows = cut_windows(rates.time, targets.origin, self.span)
        return _point(decayed_means(rates.value, windows, self.decay) * targets.hours, targets)


class Running(Model, frozen=True):
    """The estimate that venues show: the rate if the rest of the interval is like its start."""

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        return _point(running_average(series, targets), targets, of_integral=True)


def _point(value: Floats, targets: Targets, *, of_integral: bool = False) -> Forecast:
    """Make a point forecast. Over a horizon, the same rate is paid at every settlement."""
    reason = Skip.NO_BARS_IN_INTERVAL if of_integral else Skip.TOO_FEW_OBSERVATIONS
    skip, integral = np.isnan(value) * int(reason), np.full(len(value), of_integral)
    if targets.horizon is not None:
        value = targets.terms.transform.caps_only(~integral).apply(value) * targets.settlements
    return Forecast(Point(value), of_integral=integral, from_premium=integral, skip=skip)
