"""Point forecasts that any model must beat."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Floats, count_until
from funding_bt.market.series import Series
from funding_bt.mechanism.law import Point
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.models.rolling import cut_windows, decayed_means
from funding_bt.models.tracks import Track


class Last(Model, frozen=True):
    """The previous settled rate."""

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        settled = count_until(series.time, targets.origin)
        hourly = np.append(np.nan, Track.of_rates(series).value)[settled]
        return _point(hourly * targets.hours)


class Interest(Model, frozen=True):
    """The rate that the venue pays inside its dead zone."""

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        return _point(targets.terms.transform.flat)


class Ewma(Model, frozen=True):
    """The exponentially weighted mean of the window's rates."""

    decay: Annotated[float, Meta(gt=0, le=1)] = 0.7

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        rates = Track.of_rates(series)
        windows = cut_windows(rates.time, targets.origin, self.span)
        return _point(decayed_means(rates.value, windows, self.decay) * targets.hours)


def _point(rate: Floats) -> Forecast:
    never = np.zeros(len(rate), bool)
    skip = np.where(np.isnan(rate), Skip.TOO_FEW_OBSERVATIONS, Skip.NONE)
    return Forecast(Point(rate), of_integral=never, from_premium=never, skip=skip)
