"""`adaptive`: one Student-t law for the premium integral, on any data and at any lead."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, count_until
from funding_bt.distributions.families import Samples, StudentT
from funding_bt.market.series import Series
from funding_bt.models.adaptive import filter as filtering
from funding_bt.models.adaptive.bars import corrected_by_bars
from funding_bt.models.adaptive.calibration import calibrate
from funding_bt.models.adaptive.constants import CONSTANTS, Constants
from funding_bt.models.adaptive.market import Surprises, corrected_by_market, pool_surprises
from funding_bt.models.adaptive.paths import summed_paths
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets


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

    def pool(self, origins: Ints, summaries: Iterable[Surprises]) -> Pool:
        return pool_surprises(summaries)

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        if len(targets) and targets.time[-1] > series.time[-1]:
            series = series.extended(int(targets.time[-1]), int(targets.hours[-1]))
        constants = self.constants
        low, high, measured = self._bounds(series)
        filtered = self._filter(series, low, high, remember=targets.horizon is not None)
        loc, scale = filtered.loc, filtered.scale
        if pool.members:
            loc[1:] = corrected_by_market(series, low, high, filtered, pool, constants.market)
        from_premium = np.append(False, measured[:-1])
        if self.input == "auto":
            for rows, new_loc, new_scale in corrected_by_bars(
                series, targets.lead, low, high, filtered, constants
            ):
                loc[rows], scale[rows], from_premium[rows] = new_loc, new_scale, True
        factor, df = calibrate((low - loc) / scale, (high - loc) / scale, constants.calibration)

        rows = count_until(series.time, targets.time) - 1
        distribution = StudentT(loc[rows], (scale * factor)[rows], df[rows])
        skip = np.where(rows > 0, Skip.NONE, Skip.TOO_FEW_OBSERVATIONS)
        if targets.horizon is not None and len(rows):
            paths = summed_paths(
                targets, distribution, factor[rows], filtered.states[rows], constants
            )
            sums = Samples.from_columns({"samples": np.sort(paths)})
            return Forecast(sums, from_premium[rows], from_premium[rows], skip)
        return Forecast(distribution, np.ones(len(rows), bool), from_premium[rows], skip)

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
