"""The premium as an Ornstein–Uhlenbeck process, with the exact moments of its integral."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows, as_rows, count_until, value_counts
from funding_bt.market.series import Series
from funding_bt.mechanism.terms import DatedRules
from funding_bt.models._kernels.ar1 import integral_moments, not_overdue, shock_variance
from funding_bt.models._kernels.pooling import Estimates
from funding_bt.models._kernels.recursion import Recursions
from funding_bt.models._kernels.steps import ForecastWeights
from funding_bt.models._kernels.windows import FEWEST_ROWS
from funding_bt.models.gaussian import Details, GaussianModel, WindowedInput
from funding_bt.models.inputs import InputSeries
from funding_bt.models.interface import Pool
from funding_bt.models.shrinkage import dersimonian_laird, on_logit_scale, shrink
from funding_bt.times import HOUR, format_duration

LEAST_PHI, MOST_PHI = 0.001, 0.999


class Fit(NamedTuple):
    """An AR(1) for each window. `informative` is false for one that is constant or too thin."""

    phi: Floats
    informative: Bools


class Summary(NamedTuple):
    """One contract's estimates of persistence, by the pool that they belong to."""

    symbol: str
    by_grid: dict[str, Estimates]


class Ou(GaussianModel, frozen=True):
    """An AR(1) on the premium's own grid, its persistence shrunk towards the venue's."""

    shrink: bool = True
    persistence: Literal["raw", "corrected", "hourly"] = "raw"

    @property
    def pools(self) -> bool:
        return self.shrink

    def summarise(self, series: Series, origins: Ints) -> Summary:
        # Being pooled must not depend on having a later target: only on not being overdue.
        alive, hours = not_overdue(series.time, series.hours, origins)
        moments = origins[alive]
        uses_premium = DatedRules(series.venue, series.symbol, moments).holds("uses_premium")
        by_grid = {}
        for view in self.views(series, moments, hours, uses_premium):
            fit = self._fit(view)
            for grid, rows in _grids(view, fit):
                logit, variance = on_logit_scale(fit.phi[rows], view.pairs.number[rows])
                by_grid[grid] = Estimates(alive[view.rows][rows], logit, variance)
        return Summary(series.symbol, by_grid)

    def pool(self, origins: Ints, summaries: Iterable[Summary]) -> Pool:
        symbols: dict[str, dict[str, None]] = defaultdict(dict)

        def estimates() -> Iterator[tuple[str, Estimates]]:
            for summary in summaries:
                for grid, of_contract in summary.by_grid.items():
                    symbols[grid][summary.symbol] = None
                    yield grid, of_contract

        priors = dersimonian_laird(estimates, len(origins))
        pooled = (grid for grid, prior in priors.items() if not np.isnan(prior.variance).all())
        return Pool((origins, priors), {grid: list(symbols[grid]) for grid in pooled})

    def recursions(
        self, view: WindowedInput, pool: Pool, details: Details
    ) -> Iterator[tuple[Rows, Recursions]]:
        fit = self._fit(view)
        phi, pairs = fit.phi, view.pairs
        for grid, rows in _grids(view, fit):
            if grid in pool.members:
                origins, priors = pool.state
                at = count_until(origins, view.origins[rows]) - 1
                phi[rows], shrunk = shrink(phi[rows], pairs.number[rows], priors[grid], at)
                details["shrunk"][grid] += shrunk
        variance = shock_variance(pairs, phi, self.persistence == "hourly")
        yield slice(None), view.recursions(slice(None), phi.reshape(-1, 1), variance, guard=False)

    def moments(
        self, inputs: InputSeries, fits: Recursions, ahead: ForecastWeights
    ) -> tuple[Floats, Floats]:
        start = inputs.value[fits.stop - 1] - fits.mean
        return integral_moments(fits.coefficients.ravel(), fits.variance, start, ahead)

    def _fit(self, view: WindowedInput) -> Fit:
        """Estimate each window's persistence, before any shrinkage."""
        pairs = view.pairs
        phi = _from_hourly_lag(view) if self.persistence == "hourly" else pairs.slopes()
        if self.persistence == "corrected":  # Kendall's bias
            phi += (1 + 3 * phi) / np.maximum(pairs.number, 1)
        informative = (pairs.number >= FEWEST_ROWS) & (view.mean_range.high > view.mean_range.low)
        return Fit(phi.clip(LEAST_PHI, MOST_PHI), informative)


def _from_hourly_lag(view: WindowedInput) -> Floats:
    """Return the persistence that gives each window's autocorrelation an hour apart."""
    width = view.inputs.width
    steps = HOUR // width if width and HOUR % width == 0 else 1
    pairs = view.pairs if steps == 1 else view.inputs.sums(view.windows, steps)[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = pairs.cross / np.sqrt(pairs.squares * pairs.lagged_squares)
    return np.asarray(np.nan_to_num(correlation.clip(0) ** (1 / steps), posinf=0))


def _grids(view: WindowedInput, fit: Fit) -> Iterator[tuple[str, Rows]]:
    """Yield the pools that the informative fits belong to. Rates go by their latest interval."""
    if view.inputs.bars is not None:
        if fit.informative.any():
            yield f"premium {format_duration(view.inputs.width)}", as_rows(fit.informative)
        return
    hours = view.series.hours[view.windows.stop - 1]
    for interval in value_counts(hours[fit.informative]):
        yield f"rates {interval}h", as_rows(fit.informative & (hours == interval))
