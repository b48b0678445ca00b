"""`models check`: on simulated markets, change all that follows an origin and forecast again."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from funding_bt.engine.job import Job
from funding_bt.engine.leaks.replay import rewritten
from funding_bt.engine.runner import forecast_series
from funding_bt.engine.schedule import ForecastSpec, WalkForward
from funding_bt.market.series import Series
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.tables import Contract
from funding_bt.market.validate import validate
from funding_bt.mechanism.venue import load_venue
from funding_bt.models.interface import Model
from funding_bt.parallel import Threads
from funding_bt.progress import stage
from funding_bt.times import DAY, HOUR, format_time, parse_time

HISTORY_DAYS = 30  # beyond the model's window

# Each market's venues, and whether it has premiums.
_MARKETS = {
    "8h rates alone": (["binance"], False),
    "8h rates, minute bars": (["gate"], True),
    "hourly rates and bars": (["hyperliquid"], True),
    "two venues": (["binance", "gate"], False),
}
_QUESTIONS = {
    "next settlement": ForecastSpec(),
    "lead 30m": ForecastSpec(lead=HOUR // 2),
    "horizon 8h": ForecastSpec(horizon=8 * HOUR),
}
_BEFORE_CUT, _AFTER_CUT = 16 * HOUR, DAY  # the period that is forecast
_ROUNDING = 1e-9  # forecasts this close are the same


class _Finding(NamedTuple):
    checked: int
    fault: str | None = None
    detail: str | None = None


def check_on_simulations(name: str, model: Model) -> pl.DataFrame:
    """Return a row for each market and question: the forecasts `checked`, and the `result`."""
    simulation = Simulation(days=min(model.span // DAY + HISTORY_DAYS, 3660))
    end, rows = parse_time(simulation.start) + simulation.days * DAY, []
    for market, (venues, with_bars) in _MARKETS.items():
        stage(f"Checking {name} on {market}")
        drawn = (
            simulate(load_venue(venue), symbol, simulation)
            for venue, symbol in product(venues, simulation.symbols())
        )
        series = [each for c in drawn for each in validate(_with_gaps(c, with_bars, end), [])]
        for question, spec in _QUESTIONS.items():
            # A cut falls on an origin, where even the target's own outcome is out of bounds.
            cuts = (end - days * DAY - (spec.lead or 0) for days in (3, 9))
            findings = [_check(name, model, series, spec, cut) for cut in cuts]
            checked = sum(each.checked for each in findings)
            _, fault, detail = next((each for each in findings if each.fault), findings[0])
            result = fault or ("ok" if checked else "no forecasts")
            rows.append((market, question, True, checked, result, detail))
    names = ["market", "question", "simulated", "checked", "result", "detail"]
    return pl.DataFrame(rows, names, schema_overrides={"detail": pl.String}, orient="row")


def _check(name: str, model: Model, market: list[Series], spec: ForecastSpec, cut: int) -> _Finding:
    schedule = WalkForward(model.span, cut - _BEFORE_CUT, cut + _AFTER_CUT)
    job = Job({name: model}, schedule, [spec], check_leaks=False)

    def until_cut(series: list[Series]) -> tuple[pl.DataFrame, str | None]:
        results = forecast_series(series, job, Threads(1))
        errors = (records[name].error for records in results.models.values())
        made = results.table().filter(pl.col("origin").dt.epoch("s") <= cut)
        return made.drop("actual", "samples"), next(filter(None, errors), None)

    before, error = until_cut(market)
    if error:
        return _Finding(len(before), "failed", error)
    changed = [rewritten(each.until(cut + _AFTER_CUT), cut, 3e-3) for each in market]
    if _alike(until_cut(changed)[0], before):
        return _Finding(len(before))
    if not _alike(until_cut(market)[0], before):
        cure = "the same data gave other forecasts. Seed its draws, and keep nothing between calls"
        return _Finding(len(before), "not repeatable", cure)
    return _Finding(
        len(before), "LEAK", f"forecasts made by {format_time(cut)} changed with later data"
    )


def _alike(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    numbers = pl.selectors.float()
    return one.drop(numbers).equals(other.drop(numbers)) and np.allclose(
        one.select(numbers), other.select(numbers), rtol=0, atol=_ROUNDING, equal_nan=True
    )


def _with_gaps(contract: Contract, with_bars: bool, end: int) -> Contract:
    """Drop a settlement and some bars, as models leak most easily where they fill in gaps."""
    time = pl.col("stamp").dt.epoch("s")
    bars_lost = time.is_between(end - 9 * DAY - 2 * HOUR, end - 9 * DAY + HOUR)
    if contract.symbol != Simulation().symbols()[0]:
        bars_lost = pl.lit(False)
    return replace(
        contract,
        settlements=contract.settlements.filter(time != end - 4 * DAY),
        premiums=contract.premiums.filter(~bars_lost & with_bars),
    )
