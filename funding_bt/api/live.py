"""Forecasting from the latest data, by the same models and code as a backtest."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from funding_bt import times
from funding_bt.arguments import When
from funding_bt.data.loading import load_market
from funding_bt.engine.live import upcoming
from funding_bt.engine.settings import Settings, resolve_settings
from funding_bt.errors import InputError, listing
from funding_bt.market.series import Series
from funding_bt.mechanism.terms import DatedRules
from funding_bt.models.interface import Model, Targets
from funding_bt.notes import announce
from funding_bt.parallel import Threads, usable_cores
from funding_bt.times import format_time, iso_time, parse_moment


@dataclass(frozen=True)
class Present:
    """The market as it was known at `moment`, and the next settlement of each contract in it."""

    settings: Settings
    models: dict[str, Model]
    moment: int
    market: list[Series]
    next_targets: list[Targets]
    executor: Threads
    failures: list[str]


def present(options: Mapping[str, Any], at: When | None) -> Present:
    """`options` are those of `backtest` that choose the data and the models."""
    for key in options.keys() & {"leads", "start", "end", "out", "runs", "cluster"}:
        raise InputError(f"`{key}` belongs to a backtest. A forecast takes `at` and `horizons`.")
    settings = resolve_settings(None, options)
    models = settings.built_models(options.get("models"))
    now, moment = times.now(), None if at is None else parse_moment(str(at))
    if moment is not None and not settings.simulation and moment > now:
        raise InputError(f"--at {at} is in the future. Leave it out to forecast from now.")
    failures: list[str] = []
    if settings.fetch:
        from funding_bt.data.refresh import Refresh

        until = replace(settings, end=None if moment is None else iso_time(moment + 1))
        failures = Refresh(until, settings.schedule().window, None).failures
    executor = Threads(settings.jobs or usable_cores())
    listing_periods = load_market(settings, options.get("data"), executor)
    if moment is None:  # a simulated market has no present but its own end
        moment = (
            max(int(series.time[-1]) for series in listing_periods) if settings.simulation else now
        )

    latest = {(s.venue.name, s.symbol): s for s in listing_periods if s.time[0] <= moment}
    whole = [series for series in latest.values() if _is_listed(series, moment)]
    if not whole:
        first = min((int(series.time[0]) for series in listing_periods), default=0)
        cause = f"The data starts {format_time(first)}" if first > moment else "All are delisted"
        raise InputError(f"No contract is live at {format_time(moment)}. {cause}. Change --at.")
    absent = _absent(settings, whole)
    announce(absent, logging.ERROR)
    market = [series.until(moment) for series in whole]
    targets = [upcoming(known, series) for known, series in zip(market, whole, strict=True)]
    return Present(settings, models, moment, market, targets, executor, failures + absent)


def _is_listed(series: Series, moment: int) -> bool:
    ended = series.delisted and series.time[-1] < moment
    return (
        not ended and DatedRules(series.venue, series.symbol, np.array([moment])).holds("listed")[0]
    )


def _absent(settings: Settings, market: Sequence[Series]) -> list[str]:
    failures = []
    for venue in settings.venues():
        held = [series.symbol for series in market if series.venue.name == venue.name]
        lacking = [text for text in settings.symbols if not venue.symbols.match(text, held)]
        if lacking or not held:
            failures.append(
                f"{venue.name} has no live data{' for ' * bool(lacking)}{listing(lacking)}."
            )
    return failures
