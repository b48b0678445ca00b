"""The recurrent and attention proxies: linear recursions on the last T hourly deviations."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Ints, Rows, as_rows, value_counts
from funding_bt.market.series import Series
from funding_bt.models import companions
from funding_bt.models.gaussian import Details, GaussianModel, View
from funding_bt.models.interface import Pool
from funding_bt.models.lag_fits import fit_attention, fit_recurrent
from funding_bt.models.lag_products import Regression
from funding_bt.models.recursion import Recursions
from funding_bt.models.rolling import slopes

DEFAULT_LAGS = 32


class Proxy(GaussianModel, frozen=True):
    """`guard` holds each step within the window's range, and the scale within its width."""

    lags: Annotated[int, Meta(ge=1, le=128)] = DEFAULT_LAGS
    guard: bool = True

    hourly: ClassVar[bool] = True

    def fit(self, view: View, rows: Rows, task: Regression, pool: Pool) -> Recursions:
        raise NotImplementedError

    def recursions(
        self, view: View, pool: Pool, details: Details
    ) -> Iterator[tuple[Rows, Recursions]]:
        inputs, windows, level = view.inputs, view.windows, view.levels
        allowed = np.minimum(self.lags, (windows.stop - windows.start) // 4)
        varied = level.high > level.low
        if len(constant := np.flatnonzero(~varied & (allowed > 0))):
            nothing = np.zeros(len(constant))
            yield constant, view.recursions(constant, nothing.reshape(-1, 1), nothing, guard=True)
        for lags in value_counts(allowed[varied & (allowed > 0)]):
            rows = as_rows(varied & (allowed == lags))
            own = (windows.start[rows], windows.stop[rows], level.mean[rows])
            fits = self.fit(view, rows, Regression(inputs.value, inputs.unbroken, *own, lags), pool)
            details["lags"][str(lags)] += int((~np.isnan(fits.variance)).sum())
            yield rows, fits


class Recurrent(Proxy, frozen=True):
    """Lag weights that decay geometrically: the least that a recurrent network can be."""

    def fit(self, view: View, rows: Rows, task: Regression, pool: Pool) -> Recursions:
        return view.recursions(rows, *fit_recurrent(task), guard=self.guard)


class Attention(Proxy, frozen=True):
    """A free weight for each lag: the least that linear attention can be."""

    market_lags: Annotated[int, Meta(ge=0, le=DEFAULT_LAGS)] = 0

    @property
    def pools(self) -> bool:
        return self.market_lags > 0

    def summarise(self, series: Series, origins: Ints) -> companions.Summary:
        return companions.summarise(series)

    def pool(self, origins: Ints, summaries: Iterable[companions.Summary]) -> Pool:
        return companions.pool(summaries)

    def fit(self, view: View, rows: Rows, task: Regression, pool: Pool) -> Recursions:
        market = companions.of_others(view.inputs, pool) if self.pools else None
        if market is None:
            return view.recursions(rows, *fit_attention(task), guard=self.guard)
        windows, count = view.windows.take(rows), min(self.market_lags, task.lags)
        (centre, _, _), pairs = replace(view.inputs, value=market).sums(windows)
        weights, variance = fit_attention(
            task._replace(market=market, market_centre=centre, market_lags=count)
        )
        own, theirs = weights[:, : task.lags].copy(), weights[:, task.lags :]
        push = companions.push(market, windows, centre, slopes(pairs), theirs)
        return view.recursions(rows, own, variance, guard=self.guard)._replace(push=push)
