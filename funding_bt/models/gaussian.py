"""What the models that fit a window and give a normal law have in common."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows
from funding_bt.market.series import Series
from funding_bt.mechanism.law import Normal
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.models.rolling import Levels, Windows, cut_windows, levels
from funding_bt.models.tracks import Ahead, Track, choose_tracks, look_ahead

FEWEST_ROWS = 3
EXACT_FIT = 1e-12  # a residual sum below this share of the total is rounding error

Details = defaultdict[str, Counter[str]]


@dataclass(frozen=True)
class View:
    """One track as seen from some origins, `rows` among all that were asked."""

    series: Series
    track: Track
    rows: Rows
    origins: Ints
    windows: Windows
    levels: Levels


class GaussianModel(Model, frozen=True):
    """Fits the window's premiums, or its rates where there are too few, at every origin."""

    input: Literal["auto", "rates"] = "auto"
    kernel: Literal["venue", "linear", "equal"] = "venue"

    hourly: ClassVar[bool] = False

    def moments(
        self, view: View, ahead: Ahead, pool: Pool, details: Details
    ) -> tuple[Floats, Floats]:
        """The weighted future's expected excess over the window's mean, and its deviation.

        The deviation is NaN where the window is too thin to fit.
        """
        raise NotImplementedError

    def views(
        self, series: Series, origins: Ints, hours: Ints, uses_premium: Bools
    ) -> Iterator[View]:
        allowed = uses_premium & (self.input == "auto")
        chosen = choose_tracks(series, origins, hours, allowed, self.span, hourly=self.hourly)
        for track, rows in chosen:
            windows = cut_windows(track.time, origins[rows], self.span)
            yield View(series, track, rows, origins[rows], windows, levels(track.value, windows))

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        size = len(targets)
        if self.kernel != "venue":
            forced = replace(targets.terms, linear=np.full(size, self.kernel == "linear"))
            targets = replace(targets, terms=forced)
        loc, scale, from_premium = np.empty(size), np.empty(size), np.zeros(size, bool)
        details: Details = defaultdict(Counter)
        for view in self.views(series, targets.origin, targets.hours, targets.terms.uses_premium):
            mean, sample_seconds = view.levels.mean, series.venue.sample_seconds
            asked = targets.take(view.rows)
            ahead = look_ahead(view.track, asked, view.windows.stop, mean, sample_seconds)
            excess, deviation = self.moments(view, ahead, pool, details)
            weight = ahead.steps * (ahead.last_weight - ahead.weight_step * (ahead.steps - 1) / 2)
            loc[view.rows] = ahead.known + weight * mean + excess
            scale[view.rows] = deviation
            from_premium[view.rows] = view.track.bars is not None
        skip = np.where(np.isnan(scale), Skip.TOO_FEW_OBSERVATIONS, Skip.NONE)
        recorded = {name: dict(counts) for name, counts in details.items()}
        return Forecast(Normal(loc, scale), from_premium, from_premium, skip, recorded)
