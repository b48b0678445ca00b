"""The premium as an Ornstein–Uhlenbeck process, with the exact moments of its integral."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows, compiled, count_until, tally
from funding_bt.market.series import Series
from funding_bt.mechanism.terms import Timetable
from funding_bt.models.gaussian import EXACT_FIT, FEWEST_ROWS, Details, GaussianModel, View
from funding_bt.models.interface import Pool
from funding_bt.models.recursion import Recursions
from funding_bt.models.rolling import lag_products
from funding_bt.models.shrinkage import Estimates, Prior, dersimonian_laird, on_logit_scale, shrink
from funding_bt.models.tracks import Ahead, Track
from funding_bt.times import HOUR, format_duration

LEAST_PHI, MOST_PHI = 0.001, 0.999


class Fit(NamedTuple):
    """An AR(1) for each window. `informative` is false for one that is constant or too thin."""

    products: Floats
    pairs: Ints
    phi: Floats
    informative: Bools


class Summary(NamedTuple):
    symbol: str
    by_grid: dict[str, Estimates]


class Ou(GaussianModel, frozen=True):
    """An AR(1) on the premium's own grid, its persistence shrunk towards the venue's."""

    shrink: bool = True

    @property
    def pools(self) -> bool:
        return self.shrink

    def summarise(self, series: Series, origins: Ints) -> Summary:
        # Being pooled must not depend on having a later target: only on not being overdue.
        latest = count_until(series.time, origins) - 1
        hours = series.hours[latest]
        alive = np.flatnonzero((latest >= 0) & (origins - series.time[latest] < hours * HOUR))
        uses_premium = Timetable(series.venue, series.symbol, origins[alive]).holds("uses_premium")
        by_grid = {}
        for view in self.views(series, origins[alive], hours[alive], uses_premium):
            fit = _fit(view)
            for grid, rows in _grids(view, fit):
                logit, variance = on_logit_scale(fit.phi[rows], fit.pairs[rows])
                by_grid[grid] = Estimates(alive[view.rows][rows], logit, variance)
        return Summary(series.symbol, by_grid)

    def pool(self, origins: Ints, summaries: Sequence[Summary]) -> Pool:
        groups = defaultdict(list)
        for summary in summaries:
            for grid in summary.by_grid:
                groups[grid].append(summary)
        priors, members = {}, {}
        for grid, group in groups.items():
            priors[grid] = dersimonian_laird([each.by_grid[grid] for each in group], len(origins))
            if not np.isnan(priors[grid].spread).all():
                members[grid] = list(dict.fromkeys(each.symbol for each in group))
        return Pool((origins, priors), members)

    def recursions(
        self, view: View, pool: Pool, details: Details
    ) -> Iterator[tuple[Rows, Recursions]]:
        fit = _fit(view)
        phi = fit.phi
        for grid, rows in _grids(view, fit):
            if grid not in pool.members:
                continue
            origins, priors = pool.state
            at = count_until(origins, view.origins[rows]) - 1
            prior = Prior(priors[grid].mean[at], priors[grid].spread[at])
            shrunk = shrink(phi[rows], fit.pairs[rows], prior)
            phi[rows] = np.where(np.isnan(shrunk), phi[rows], shrunk)
            details["shrunk"][grid] += int((~np.isnan(shrunk)).sum())
        variance, every = _shock_variance(fit.products, fit.pairs, phi), slice(None)
        yield every, view.recursions(every, phi.reshape(-1, 1), variance, guard=False)

    def moments(self, track: Track, fits: Recursions, ahead: Ahead) -> tuple[Floats, Floats]:
        start = track.value[fits.stop - 1] - fits.mean
        return integral_moments(fits.weights.ravel(), fits.variance, start, ahead)


def _fit(view: View) -> Fit:
    track, levels = view.track, view.levels
    products, pairs = lag_products(track.value, track.unbroken, view.windows, levels.mean, 1)
    cross, lagged = products[:, 0, 1], products[:, 1, 1]
    slope = np.divide(cross, lagged, out=np.zeros(len(pairs)), where=lagged > 0)
    informative = (pairs >= FEWEST_ROWS) & (levels.high > levels.low)
    return Fit(products, pairs, slope.clip(LEAST_PHI, MOST_PHI), informative)


def _grids(view: View, fit: Fit) -> Iterator[tuple[str, Bools]]:
    """The pools that a view's informative fits belong to. Rates go by their latest interval."""
    if view.track.bars is not None:
        if fit.informative.any():
            yield f"premium {format_duration(view.track.width)}", fit.informative
        return
    hours = view.series.hours[view.windows.stop - 1]
    for interval in tally(hours[fit.informative]):
        yield f"rates {interval}h", fit.informative & (hours == interval)


@compiled
def _shock_variance(products: Floats, pairs: Ints, phi: Floats) -> Floats:
    """SSE / (pairs − 1) at the given φ."""
    variance = np.full(len(pairs), np.nan)
    for i in range(len(pairs)):
        if pairs[i] >= FEWEST_ROWS:
            total = products[i, 0, 0]
            residual = total - phi[i] * (2 * products[i, 0, 1] - phi[i] * products[i, 1, 1])
            variance[i] = residual / (pairs[i] - 1) if residual > EXACT_FIT * abs(total) else 0.0
    return variance


@compiled
def integral_moments(
    phi: Floats, variance: Floats, start: Floats, ahead: Ahead
) -> tuple[Floats, Floats]:
    """The mean and deviation of Σ w_j·d_j, where d_j = φ·d_(j−1) + shock and d_0 = `start`.

    With H_j = w_j + φ·H_(j+1), they are start·φ·H_1 and √(variance·Σ H_j²). Stale steps are
    steps of weight zero.
    """
    mean, deviation = np.empty(len(phi)), np.empty(len(phi))
    for i in range(len(phi)):
        reach, squares = 0.0, 0.0
        for age in range(ahead.steps[i]):
            reach = ahead.last_weight[i] - age * ahead.weight_step[i] + phi[i] * reach
            squares += reach * reach
        if ahead.stale[i]:
            fade = phi[i] ** ahead.stale[i]
            squares += (phi[i] * reach) ** 2 * (1 - fade * fade) / (1 - phi[i] * phi[i])
            reach *= fade
        mean[i] = start[i] * phi[i] * reach
        deviation[i] = np.sqrt(variance[i] * squares)
    return mean, deviation
