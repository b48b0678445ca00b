"""The recurrent and attention proxies: linear recursions on the last T hourly deviations."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Ints, Rows, as_rows, value_counts
from funding_bt.market.series import Series
from funding_bt.models._kernels.lag_fits import fit_attention, fit_recurrent
from funding_bt.models._kernels.lag_products import Regression
from funding_bt.models._kernels.recursion import Recursions
from funding_bt.models.gaussian import Details, GaussianModel, WindowedInput
from funding_bt.models.interface import Pool
from funding_bt.models.market_lags import (
    Summary,
    market_term,
    mean_of_others,
    pool_market,
    summarise_for_market,
)

DEFAULT_LAGS = 32


class Proxy(GaussianModel, frozen=True):
    """A regression on lags. `guard` holds each step to the window's range, and the scale too."""

    lags: Annotated[int, Meta(ge=1, le=128)] = DEFAULT_LAGS
    guard: bool = True

    hourly: ClassVar[bool] = True

    def fit(self, view: WindowedInput, rows: Rows, task: Regression, pool: Pool) -> Recursions:
        """Fit the windows `rows` of the view, which all take the same number of lags."""
        raise NotImplementedError

    def recursions(
        self, view: WindowedInput, pool: Pool, details: Details
    ) -> Iterator[tuple[Rows, Recursions]]:
        inputs, windows, level = view.inputs, view.windows, view.mean_range
        allowed = np.minimum(self.lags, (windows.stop - windows.start) // 4)
        varied = level.high > level.low
        if len(constant := np.flatnonzero(~varied & (allowed > 0))):
            nothing = np.zeros(len(constant))
            yield constant, view.recursions(constant, nothing.reshape(-1, 1), nothing, guard=True)
        for lags in value_counts(allowed[varied & (allowed > 0)]):
            rows = as_rows(varied & (allowed == lags))
            bounds = (windows.start[rows], windows.stop[rows], level.mean[rows])
            task = Regression(inputs.value, inputs.run_length, *bounds, lags)
            fits = self.fit(view, rows, task, pool)
            details["lags"][str(lags)] += int((~np.isnan(fits.variance)).sum())
            yield rows, fits


class Recurrent(Proxy, frozen=True):
    """Lag weights that decay geometrically: the simplest recurrent network."""

    def fit(self, view: WindowedInput, rows: Rows, task: Regression, pool: Pool) -> Recursions:
        return view.recursions(rows, *fit_recurrent(task), guard=self.guard)


class Attention(Proxy, frozen=True):
    """A free weight for each lag: the simplest linear attention."""

    market_lags: Annotated[int, Meta(ge=0, le=DEFAULT_LAGS)] = 0

    geometric: ClassVar[bool] = False

    @property
    def pools(self) -> bool:
        return self.market_lags > 0

    def summarise(self, series: Series, origins: Ints) -> Summary:
        return summarise_for_market(series)

    def pool(self, origins: Ints, summaries: Iterable[Summary]) -> Pool:
        return pool_market(summaries)

    def fit(self, view: WindowedInput, rows: Rows, task: Regression, pool: Pool) -> Recursions:
        market = mean_of_others(view.inputs, pool) if self.pools else None
        if market is None:
            return view.recursions(rows, *fit_attention(task), guard=self.guard)
        windows, count = view.windows.take(rows), min(self.market_lags, task.lags)
        (centre, _, _), pairs = replace(view.inputs, value=market).sums(windows)
        weights, variance = fit_attention(
            task._replace(market=market, market_centre=centre, market_lags=count)
        )
        of_contract, of_market = weights[:, : task.lags].copy(), weights[:, task.lags :]
        term = market_term(market, windows, centre, pairs.slopes(), of_market)
        fits = view.recursions(rows, of_contract, variance, guard=self.guard)
        return fits._replace(market_term=term)
