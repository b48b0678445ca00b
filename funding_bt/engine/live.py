"""Forecasting what comes next, with the same models and runner as a backtest."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from funding_bt import times
from funding_bt.arguments import When
from funding_bt.data.loading import load_series
from funding_bt.distributions.families import QUANTILES
from funding_bt.engine.contracts import Market, is_listed
from funding_bt.engine.decisions import NextSettlement
from funding_bt.engine.job import Job
from funding_bt.engine.records import stale_message
from funding_bt.engine.request import Request, resolve_request
from funding_bt.engine.results import Results, SeriesKey
from funding_bt.engine.runner import forecast_series, run_job
from funding_bt.engine.schedule import ForecastSpec
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError, listing
from funding_bt.market.series import Series
from funding_bt.notes import announce
from funding_bt.parallel import Executor
from funding_bt.runs.table import TableBlock, to_table
from funding_bt.scratch import ScratchStore
from funding_bt.times import HOUR, HOURS_A_YEAR, format_time, parse_moment

_BACKTEST_ONLY = ("leads", "start", "end", "every", "out", "runs", "cluster")
_COLUMNS = (
    "venue", "symbol", "model", "simulated", "origin", "target", "hours", "horizon_hours", "mean",
    "annualised", *QUANTILES, "p_interest", "p_negative", "input", "age_hours", "stale",
)  # fmt: skip


@dataclass(frozen=True)
class LiveMarket:
    """The listed contracts as they were known at `moment`, and what could not be had.

    `loaded` also holds the series that had ended by then.
    """

    request: Request
    moment: int
    series: list[Series]
    failures: list[str]
    loaded: list[Series]

    @property
    def unlisted(self) -> list[Series]:
        """The series that had ended, which panel models still learn from."""
        listed = set(map(SeriesKey.of, self.series))
        begun = (each for each in self.loaded if each.time[0] <= self.moment)
        return [each for each in begun if SeriesKey.of(each) not in listed]


@dataclass(frozen=True)
class LiveForecasts:
    """A row of `table` for each of `blocks`. `failures` names stale data and missing forecasts."""

    table: pl.DataFrame
    blocks: list[TableBlock]
    failures: list[str]


def load_live(options: Mapping[str, Any], at: When | None) -> LiveMarket:
    """Load the market as it was known `at` a time, or now. `options` are those of `backtest`."""
    for key in options.keys() & _BACKTEST_ONLY:
        raise InputError(f"`{key}` belongs to a backtest. A forecast takes `at` and `horizons`.")
    request, now = resolve_request(options), times.now()
    simulated = request.settings.simulation is not None
    until = parse_moment(str(at), "--at") if at is not None else None
    if until is not None and until > now and not simulated:
        raise InputError(f"`--at {at}` is in the future. Leave it out to forecast from now.")
    loaded, failures = load_series(replace(request.data, until=until), request.threads())
    # A simulated market has no present but its own end.
    moment = until or (max(int(series.time[-1]) for series in loaded) if simulated else now)
    latest = {(each.venue.name, each.symbol): each for each in loaded if each.time[0] <= moment}
    listed = [series.until(moment) for series in latest.values() if is_listed(series, moment)]
    if not listed:
        cause = "All are delisted" if latest else "The data starts later"
        raise InputError(f"No contract is live at {format_time(moment)}. {cause}. Change --at.")
    absent = _absent(request.settings, listed)
    announce(absent, logging.ERROR)
    return LiveMarket(request, moment, listed, failures + absent, loaded)


def forecast_live(market: LiveMarket) -> LiveForecasts:
    """Forecast each series from its end. Raises `InputError` if no forecast can be made."""
    request = market.request
    results = forecast_series(market.series, _job(request), request.threads(), market.unlisted)
    stale = [series for series in market.series if series.is_stale(market.moment)]
    cure = "" if request.settings.fetch else " Add --fetch."
    failures = [
        stale_message(series.venue.name, series.symbol, int(series.time[-1])) + cure
        for series in stale
    ]
    failures += _missing_forecasts(results, named=bool(request.settings.symbols))
    if not results.blocks:
        failed = any(each.error for models in results.models.values() for each in models.values())
        raise InputError(
            failures[-1]
            if failed
            else f"Too little history at {format_time(market.moment)}: a forecast needs the window "
            f"of {request.settings.window} before it. Get more data, or give a shorter --window."
        )
    announce(failures, logging.ERROR)
    table = _as_table(results.blocks, market.moment, {SeriesKey.of(each)[:2] for each in stale})
    return LiveForecasts(table, results.blocks, market.failures + failures)


def outlook_of(
    market: Market, request: Request, executor: Executor, scratch: ScratchStore
) -> pl.DataFrame | None:
    """Forecast what comes next for a backtest's listed contracts, which stay in scratch storage."""
    job, now, listed, stale = _job(request), times.now(), Market(), set()
    for contract in market.contracts:
        if contract.records[-1].delisted:
            listed.unlisted.append(contract.series)
            continue
        *earlier, series = contract.series.get()
        listed.unlisted += [scratch.put(earlier)] if earlier else []
        stale |= {(contract.venue, contract.symbol)} if series.is_stale(now) else set()
        latest = replace(contract, series=scratch.put([series]), targets=len(job.specs))
        listed.add(latest, job.schedule.origins(series, job.specs[0]))
    blocks = run_job(listed, job, executor).blocks
    return _as_table(blocks, now, stale) if blocks else None


def _job(request: Request) -> Job:
    horizons = dict.fromkeys(spec.horizon for spec in request.settings.specs())
    specs = [ForecastSpec(None, each) for each in horizons]
    return Job(request.models, NextSettlement(), specs, check_leaks=False)


def _as_table(blocks: list[TableBlock], moment: int, stale: set[tuple[str, str]]) -> pl.DataFrame:
    zero = np.zeros(1)
    below_zero = [block.distribution.score(block.g, zero).pit_low[0] for block in blocks]
    table = to_table(blocks).with_columns(
        annualised=pl.col("mean") * HOURS_A_YEAR / pl.col("hours"),
        p_negative=pl.Series(below_zero).fill_nan(None),
        age_hours=(moment - pl.col("origin").dt.epoch("s")) / HOUR,
        stale=pl.Series([block.task_key[:2] in stale for block in blocks]),
    )
    return table.select(_COLUMNS)


def _missing_forecasts(results: Results, *, named: bool) -> list[str]:
    """Name each missing forecast. A new listing is no failure unless symbols were `named`."""
    failures, too_new = [], dict[str, None]()
    for key, records in results.models.items():
        for model, record in records.items():
            if "warm_up" in record.skipped and not named:
                too_new[f"{key.venue} {key.symbol}"] = None
            elif record.skipped:
                reason = record.error or next(iter(record.skipped)).replace("_", " ")
                failures.append(f"{key.venue} {key.symbol} has no forecast from {model}: {reason}.")
    announce([f"{who} is left out: it has less history than the window." for who in too_new])
    return failures


def _absent(settings: Settings, market: Sequence[Series]) -> list[str]:
    failures = []
    for venue in settings.venues():
        held = [series.symbol for series in market if series.venue.name == venue.name]
        lacking = [text for text in settings.symbols if not venue.symbols.match(text, held)]
        if lacking or not held:
            which = f" for {listing(lacking)}" if lacking else ""
            failures.append(f"{venue.name} has no live data{which}.")
    return failures
