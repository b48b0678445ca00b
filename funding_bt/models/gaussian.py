"""What the models that fit a window and give a normal law have in common."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows, within
from funding_bt.distributions.families import Normal, Samples
from funding_bt.market.series import Series
from funding_bt.models import recursion
from funding_bt.models.inputs import ForecastWeights, InputSeries, choose_inputs, forecast_weights
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.models.recursion import Recursions
from funding_bt.models.rolling import Levels, Pairs, Windows, cut_windows
from funding_bt.models.shocks import PATHS, draw_shocks

FEWEST_ROWS = 3
EXACT_FIT = 1e-12  # a residual sum below this share of the total is rounding error

Details = defaultdict[str, Counter[str]]


@dataclass(frozen=True)
class View:
    """One track as seen from some origins, `rows` among all that were asked."""

    series: Series
    inputs: InputSeries
    rows: Rows
    origins: Ints
    windows: Windows
    levels: Levels
    pairs: Pairs

    def recursions(
        self, rows: Rows, weights: Floats, variance: Floats, *, guard: bool
    ) -> Recursions:
        """`guard` holds each step within the window's range, and the scale within its width."""
        mean, low, high = self.levels.take(rows)
        bounds = (
            (low - mean, high - mean) if guard else np.full((2, len(mean)), [[-np.inf], [np.inf]])
        )
        no_push = np.empty((len(mean), 0))
        return Recursions(
            weights, variance, self.windows.stop[rows], mean, bounds[0], bounds[1], no_push
        )


class GaussianModel(Model, frozen=True):
    """Fits the window's premiums, or its rates where there are too few, at every origin."""

    input: Literal["auto", "rates"] = "auto"
    kernel: Literal["venue", "linear", "equal"] = "venue"

    hourly: ClassVar[bool] = False

    def recursions(
        self, view: View, pool: Pool, details: Details
    ) -> Iterator[tuple[Rows, Recursions]]:
        """The fitted recursions, some of the view's rows at a time. A row left out is a skip."""
        raise NotImplementedError

    def moments(
        self, inputs: InputSeries, fits: Recursions, ahead: ForecastWeights
    ) -> tuple[Floats, Floats]:
        """The weighted future's expected excess over the window's mean, and its deviation."""
        return recursion.moments(inputs.value, inputs.step, fits, ahead)

    def views(
        self, series: Series, origins: Ints, hours: Ints, uses_premium: Bools
    ) -> Iterator[View]:
        allowed = uses_premium & (self.input == "auto")
        chosen = choose_inputs(series, origins, hours, allowed, self.span, hourly=self.hourly)
        for inputs, rows in chosen:
            windows = cut_windows(inputs.time, origins[rows], self.span)
            yield View(series, inputs, rows, origins[rows], windows, *inputs.sums(windows))

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        size = len(targets)
        if self.kernel != "venue":
            forced = replace(targets.terms, linear=np.full(size, self.kernel == "linear"))
            targets = replace(targets, terms=forced)
        summed = targets.horizon is not None
        paths, loc, scale = (
            np.full((size * summed, PATHS), np.nan),
            np.empty(size),
            np.full(size, np.nan),
        )
        from_premium = np.zeros(size, bool)
        details: Details = defaultdict(Counter)
        for view in self.views(series, targets.origin, targets.hours, targets.terms.uses_premium):
            inputs, asked, stop = view.inputs, targets.take(view.rows), view.windows.stop
            ahead = forecast_weights(
                inputs, asked, stop, view.levels.mean, series.venue.sample_seconds
            )
            from_premium[view.rows] = inputs.bars is not None
            for rows, fits in self.recursions(view, pool, details):
                way, own = ahead.take(rows), within(view.rows, rows, size)
                if summed:
                    paths[own] = _summed_paths(inputs, fits, way, asked.take(rows))
                else:
                    excess, scale[own] = self.moments(inputs, fits, way)
                    loc[own] = way.known + way.weight * fits.mean + excess
        skip = np.isnan(paths[:, 0] if summed else scale) * int(Skip.TOO_FEW_OBSERVATIONS)
        distribution = (
            Samples.from_columns({"samples": np.sort(paths)}) if summed else Normal(loc, scale)
        )
        recorded = {name: dict(counts) for name, counts in details.items()}
        return Forecast(distribution, from_premium, from_premium, skip, recorded)


def _summed_paths(
    inputs: InputSeries, fits: Recursions, ahead: ForecastWeights, targets: Targets
) -> Floats:
    settlements = targets.settlements
    shocks = draw_shocks(targets.origin, ahead.stale + ahead.steps + (settlements - 1) * ahead.bars)
    g = targets.terms.transform.caps_only(np.full(len(targets), inputs.bars is None))
    return recursion.summed_paths(inputs.value, inputs.step, fits, ahead, g, settlements, shocks)
