"""Forecasting a few contracts again, from a run's data with its future removed or rewritten."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import structs

from funding_bt.arrays import Floats, Ints
from funding_bt.engine.batches import Batch
from funding_bt.engine.contracts import Market
from funding_bt.engine.job import Job
from funding_bt.engine.pooling import pool_venues
from funding_bt.engine.predicting import predict, to_block
from funding_bt.engine.schedule import Plan
from funding_bt.engine.training import Training, fit_model
from funding_bt.market.series import Covariate, Series
from funding_bt.models.custom.wrappers import CustomModel, panel_of
from funding_bt.models.interface import Forecast, Skip, Targets
from funding_bt.models.panel.context import MarketContext
from funding_bt.models.panel.forecasting import Fit, FitKey
from funding_bt.parallel import Threads
from funding_bt.runs.table import ForecastBlock
from funding_bt.scratch import LazyList, Ref
from funding_bt.times import HOUR

Change = Callable[[Series], Series]
Asked = Sequence[tuple[Series, Targets]]
REFIT_ROWS = 500


def forecast_values(block: ForecastBlock) -> Floats:
    """Return what is compared of each forecast: its mean and two quantiles."""
    tails = (block.distribution.quantile(block.g, level) for level in (0.1, 0.9))
    return np.asarray(np.nan_to_num(np.column_stack([block.mean, *tails])))


def aligned(origins: Ints, made_at: Ints, values: Floats) -> Floats:
    """Return the values of the forecasts made at `origins`, and NaN where none was."""
    rows = np.full((len(origins), values.shape[1]), np.nan)
    order, made = np.argsort(made_at, kind="stable"), np.isin(origins, made_at)
    rows[made] = values[order[made_at[order].searchsorted(origins[made])]]
    return rows


def rewritten(series: Series, moment: int, shift: float, *, retime: bool = False) -> Series:
    """Return the series with its rates, premiums and covariates after `moment` made up.

    Rates and premiums scatter about `shift`. With `retime`, the settlements after the next one,
    which alone is announced, get other intervals too. Every array keeps its length.
    """
    random = np.random.default_rng([moment, *series.symbol.encode()])

    def made_up(time: Ints, values: Floats, unit: Floats | float = 1.0) -> Floats:
        drawn = unit * shift * random.lognormal(0, 0.5, len(time))
        return np.where(time > moment, drawn, values)

    time, hours = series.time.copy(), series.hours.copy()
    if retime and (later := int(time.searchsorted(moment, side="right")) + 1) < len(time):
        hours[later:] = np.where(hours[later:] == 8, 4, 8)
        time[later:] = time[later - 1] + np.cumsum(hours[later:]) * HOUR
    return replace(
        series,
        time=time,
        hours=hours,
        first_seen={at: seen for at, seen in series.first_seen.items() if at <= moment},
        rate=made_up(series.time, series.rate),
        bars=tuple(
            bars._replace(premium=made_up(bars.close, bars.premium)) for bars in series.bars
        ),
        covariates={
            name: Covariate(known_at, made_up(known_at, value, 1e3 * (np.abs(value) + 1)))
            for name, (known_at, value) in series.covariates.items()
        },
    )


@dataclass(frozen=True)
class Replay:
    """Runs a job's model again in this process, on the market as it stood at some moment.

    Its methods return each series' values, which are NaN where the model declined and infinite
    where it failed. A panel model forecasts from the fits in `training`.
    """

    name: str
    market: Market
    job: Job
    training: Training

    def forecast(
        self, model: CustomModel, calls: Sequence[Asked], end: int, change: Change | None = None
    ) -> list[Floats]:
        """Forecast the targets of each call, from the data known at `end` after any `change`."""
        altered = partial(_altered, end=end, change=change)
        calls = [[(altered(series), targets) for series, targets in asked] for asked in calls]
        if panel_of(model):
            training = replace(self.training, context=self._panel_data(end, altered)[1])
            made = [each for asked in calls for each in training.forecast(self.name, model, asked)]
        else:
            made = self._forecasts(model, calls, end, altered)
        return self._values(model, [pair for asked in calls for pair in asked], made)

    def forecast_after_later_fit(
        self, model: CustomModel, asked: Asked, end: int, change: Change | None = None
    ) -> list[Floats]:
        """Fit a panel model on the data known by `end`, and then forecast one earlier origin.

        Each series gets two rows: one from the run's own fit, and one from that fit made again.
        Neither depends on the later data, unless the model keeps something outside its state.
        """
        panel, targets = panel_of(model), asked[0][1]
        assert panel is not None
        altered = partial(_altered, end=end, change=change)
        asked = [(altered(series), each) for series, each in asked]
        refs, context = self._panel_data(end, altered)
        small = {"train_rows": min(panel.train_rows, REFIT_ROWS), "cache": False}
        cheap = structs.replace(model, options=model.options | small)

        def fitted_by(moment: int) -> dict[FitKey, Fit]:
            key = FitKey(targets.lead, targets.horizon, moment - moment % panel.refit_seconds)
            return fit_model(self.name, cheap, [key], refs, context, self.job.scratch, Threads(1))

        def values_from(fits: dict[FitKey, Fit]) -> list[Floats]:
            made = Training(context, {self.name: fits}).forecast(self.name, model, asked)
            return self._values(model, asked, made)

        fitted_by(end)
        from_run = values_from(self.training.fits[self.name])
        from_refit = values_from(fitted_by(int(targets.origin[0])))
        return [np.vstack(pair) for pair in zip(from_run, from_refit, strict=True)]

    def _values(self, model: CustomModel, asked: Asked, made: list[Forecast]) -> list[Floats]:
        values = []
        for (series, targets), forecast in zip(asked, made, strict=True):
            plan, regimes = Plan(targets, np.zeros(len(targets))), np.zeros(len(targets), np.int8)
            block, _ = to_block(series, plan, regimes, self.name, model.span, forecast)
            values.append(aligned(targets.origin, block.origin, forecast_values(block)))
            values[-1][forecast.skip == Skip.FAILED] = np.inf
        return values

    def _forecasts(
        self, model: CustomModel, calls: Sequence[Asked], end: int, altered: Change
    ) -> list[Forecast]:
        batches = [
            Batch(contract.venue, LazyList([_AlteredRef.of(contract.series, end, altered)]))
            for contract in self.market.contracts
        ]
        origins = {venue: each[each <= end] for venue, each in self.market.origins.items()}
        job = replace(self.job, models={self.name: model})
        pools, _ = pool_venues(batches, origins, job, Threads(1))
        return [
            predict(series, targets, model, pools.get(series.venue.name, self.name))
            for asked in calls
            for series, targets in asked
        ]

    def _panel_data(
        self, end: int, altered: Change
    ) -> tuple[list[Ref[list[Series]]], Ref[MarketContext]]:
        """Return the altered contracts that a panel model learns from, and their context."""
        stored = [contract.series for contract in self.market.contracts] + self.market.unlisted
        refs = [_AlteredRef.of(ref, end, altered) for ref in stored]
        return refs, Ref(None, MarketContext.of(refs))


@dataclass(frozen=True, kw_only=True)
class _AlteredRef(Ref[list[Series]]):
    """A stored contract that is altered as it is read, so that no copy of the market is held."""

    end: int
    altered: Change

    @classmethod
    def of(cls, ref: Ref[list[Series]], end: int, altered: Change) -> Ref[list[Series]]:
        return cls(ref.path, ref.value, end=end, altered=altered)

    def get(self) -> list[Series]:
        return [self.altered(series) for series in super().get() if series.time[0] <= self.end]


def _altered(series: Series, end: int, change: Change | None) -> Series:
    known = replace(series.until(end), delisted=False)
    return change(known) if change else known
