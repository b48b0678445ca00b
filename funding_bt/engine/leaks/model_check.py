"""Deciding whether one model leaks, by forecasting some of a run's origins again.

A model that answers from the data cut at an origin as it did in the run passes there. One that does
not may only be random, or remember earlier calls, so it is investigated: it leaks if rewriting the
data after the origin moves its forecasts by far more than repeating the same call does.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.engine import fit_cache
from funding_bt.engine.leaks.origins import CheckedOrigin, CheckedSeries, between, choose_origins
from funding_bt.engine.leaks.replay import Asked, Change, Replay, rewritten
from funding_bt.market.series import Series
from funding_bt.models.custom.wrappers import AllOrigins, CustomModel, panel_of
from funding_bt.progress import stage
from funding_bt.times import DAY, format_time

TOLERANCE = 1e-4  # as a share of the mean deviation of a contract's rates
NOISE_FACTOR = 8  # how many times the spread of repeated calls a change must be, to be a leak

# Origins that are not required are checked for a share of the run's time, or for a moment.
TIME_SHARE, LEAST_SECONDS = 0.04, 2.0

_REPEATS = 24  # of a call, before a change is put down to a leak and not to chance
_CONFIRMATIONS = 2  # of the change itself, as some models stray only now and then
_LEAST_DEVIATION = 1e-5
_NEARBY = 2 * DAY  # how much is forecast on each side of an origin that is investigated
_ALL_DATA = 2**62
_REWRITES = (
    partial(rewritten, shift=3e-3),
    partial(rewritten, shift=-1e-3),
    partial(rewritten, shift=1e-4, retime=True),
)


@dataclass(frozen=True)
class ModelCheck:
    """The check of one model. `model` is a copy that was made before the run."""

    model: CustomModel
    replay: Replay
    checked: list[CheckedSeries]

    def find_leak(self, seconds: float, share: float) -> str | None:
        """Describe the first leak found, if any.

        The run took about `seconds` for this model, and `share` of its contracts are checked.
        """
        deadline = time.monotonic() + max(LEAST_SECONDS, TIME_SHARE * seconds)
        origins, model = list(choose_origins(self.checked)), self.model.detached()
        if origins and self._fits_leak(model, origins[0]):
            return (
                "it leaks from one fit to another. Fits are made in no set order, and one on later "
                f"data changes its forecasts at {format_time(origins[0].moment)}, so none is kept. "
                "Keep all that it learns in the state that `fit` returns"
            )
        if panel_of(model):  # with whatever its fits set up, as in the run
            return replace(self, model=model)._leak_at(origins, deadline, 0)
        whole_cost = seconds * (1 if model.pools else share) if self._sees_whole_series else 0
        return self._leak_at(origins, deadline, whole_cost)

    def _fits_leak(self, model: CustomModel, first: CheckedOrigin) -> bool:
        """Tell whether a panel model's fit on later data reaches its forecasts at `first`.

        It does if the model keeps its fit in a global, or starts each fit from the last.
        """
        panel, moment = panel_of(model), first.moment
        if not panel or len(self.replay.training.fits[self.replay.name]) < 2:
            return False
        checked = between(first.checked, moment, moment)
        asked, end = [each[:2] for each in checked], moment + _NEARBY + panel.refit_seconds

        def forecast(change: Change | None) -> list[Floats]:
            return self.replay.forecast_after_later_fit(self.model.detached(), asked, end, change)

        def leaks() -> bool:
            real = self.replay.forecast_after_later_fit(model, asked, end)
            return _moved_by_future(checked, real, forecast, moment, _REWRITES[:1])[0] is not None

        # The verdict is cached as the fits are, so that a rerun trains only at new cutoffs.
        seen = {"leak check": moment, "forecasts": np.vstack([each.values for each in checked])}
        return bool(fit_cache.cached(self.replay.job.models[self.replay.name], seen, leaks))

    def _leak_at(
        self, origins: list[CheckedOrigin], deadline: float, whole_cost: float
    ) -> str | None:
        """Check the origins in turn. Forecasting all those of the series takes `whole_cost`."""
        model, thorough = self.model.detached(), self._sees_whole_series
        for checked, moment, share_before, required in origins:
            if not required and time.monotonic() + share_before * whole_cost > deadline:
                continue
            stage(f"Checking {self.replay.name} for leaks")
            if self._is_same_from_cut(model, checked, moment):
                continue
            if series := self._investigate(checked, moment, thorough=thorough):
                return (
                    f"it leaks. What it forecast for {series.venue.name} {series.symbol} by "
                    f"{format_time(moment)} changes with the data after that time, so none of its "
                    "forecasts is kept"
                )
            thorough = False
        return None

    @property
    def _sees_whole_series(self) -> bool:
        """Whether the model may rightly depend on which earlier origins it is asked about."""
        return isinstance(self.model, AllOrigins)

    def _is_same_from_cut(
        self, model: CustomModel, checked: list[CheckedSeries], moment: int
    ) -> bool:
        cut = between(checked, 0 if self._sees_whole_series else moment, moment)
        again = self.replay.forecast(model, [[each[:2]] for each in cut], moment)
        made = [np.where(np.isinf(values), np.nan, values) for values in again]
        return bool(_differences(cut, [each.values for each in cut], made).max() <= TOLERANCE)

    def _investigate(
        self, checked: list[CheckedSeries], moment: int, *, thorough: bool
    ) -> Series | None:
        """Return a series whose forecasts made by `moment` depend on the data after it, if any.

        It uses the next few days' data, which is cheap. It goes on to all the data if the model
        fails without it or, when `thorough`, is repeatable and yet answers otherwise without it.
        """
        last, horizon = moment + _NEARBY, checked[0].targets.horizon or 0
        nearby = between(checked, 0 if self._sees_whole_series else moment - _NEARBY, last)
        in_run = [each.values[each.targets.origin <= moment] for each in nearby]
        for end in (last + horizon + DAY, _ALL_DATA):
            forecast = partial(self._forecast_until, nearby, moment, end)
            real = forecast()
            leaking, noise = _moved_by_future(nearby, real, forecast, moment, _REWRITES)
            unexplained = not noise and _differences(nearby, in_run, real).max() > TOLERANCE
            failed = any(np.isinf(values).any() for values in real)
            if leaking or not (failed or (thorough and unexplained)):
                break
        return leaking

    def _forecast_until(
        self,
        checked: list[CheckedSeries],
        moment: int,
        end: int,
        change: Change | None = None,
    ) -> list[Floats]:
        """Forecast with a fresh copy of the model, and return the values up to `moment`."""
        by_venue = groupby(checked, lambda each: each.series.venue.name)
        calls: list[Asked] = [[each[:2] for each in group] for _, group in by_venue]
        made = self.replay.forecast(self.model.detached(), calls, end, change)
        pairs = zip(made, checked, strict=True)
        return [values[each.targets.origin <= moment] for values, each in pairs]


def _moved_by_future(
    checked: list[CheckedSeries],
    real: list[Floats],
    forecast: Callable[[Change | None], list[Floats]],
    moment: int,
    rewrites: Sequence[Callable[..., Series]],
) -> tuple[Series | None, float]:
    """Return a series whose `real` forecasts a made-up future moves, and the spread of repeats."""
    noise, repeats = 0.0, 0
    for rewrite in rewrites:
        change, confirmations = partial(rewrite, moment=moment), 0
        moved = _differences(checked, real, forecast(change))
        while moved.max() > max(TOLERANCE, NOISE_FACTOR * noise):
            if repeats < _REPEATS:
                noise = max(noise, _differences(checked, real, forecast(None)).max())
                repeats += 1
            elif confirmations < _CONFIRMATIONS:
                moved = _differences(checked, real, forecast(change))
                confirmations += 1
            else:
                return checked[moved.argmax()].series, noise
    return None, noise


def _differences(checked: list[CheckedSeries], one: list[Floats], other: list[Floats]) -> Floats:
    """Return each series' largest difference, in mean deviations of its rates.

    It is infinite if only one side declined a target. Targets that failed say nothing.
    """
    largest = []
    for (series, targets, _), these, those in zip(checked, one, other, strict=True):
        deviation = max(np.abs(series.rate - np.median(series.rate)).mean(), _LEAST_DEVIATION)
        answered = ~np.isinf(these[:, 0]) & ~np.isinf(those[:, 0])
        these, those = these[answered], those[answered]
        difference = np.nan_to_num(np.abs(these - those)).max(initial=0) / deviation
        same_rows = np.array_equal(np.isnan(these), np.isnan(those))
        largest.append(difference / targets.settlements.max() if same_rows else np.inf)
    return np.array(largest)
