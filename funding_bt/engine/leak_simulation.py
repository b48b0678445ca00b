"""Testing a model for leaks: change all that follows an origin, and demand the same forecasts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from funding_bt.engine.job import Job
from funding_bt.engine.runner import forecast_series
from funding_bt.engine.schedule import ForecastSpec, WalkForward
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.tables import Contract
from funding_bt.market.validate import validate
from funding_bt.mechanism.venue import load_venue
from funding_bt.models.interface import Model
from funding_bt.parallel import Threads
from funding_bt.times import DAY, HOUR, format_time, parse_time

HISTORY_DAYS = 30  # beyond the model's window

# Each market's venue, and whether it has premiums.
_MARKETS = {
    "8h rates alone": ("binance", False),
    "8h rates, minute bars": ("gate", True),
    "hourly rates and bars": ("hyperliquid", True),
}
_QUESTIONS = {
    "next settlement": ForecastSpec(),
    "lead 30m": ForecastSpec(lead=HOUR // 2),
    "horizon 8h": ForecastSpec(horizon=8 * HOUR),
}
_LOOKED_AT, _KEPT = 16 * HOUR, DAY  # before a cut, and after it


def check_for_leaks(name: str, model: Model) -> Iterator[dict[str, Any]]:
    """A row for each simulated market and question: the forecasts `checked`, and the `result`."""
    simulation = Simulation(days=min(model.span // DAY + HISTORY_DAYS, 3660))
    end = parse_time(simulation.start) + simulation.days * DAY
    for market, (venue, with_bars) in _MARKETS.items():
        drawn = (simulate(load_venue(venue), each, simulation) for each in simulation.symbols())
        contracts = [_with_gaps(contract, with_bars, end) for contract in drawn]
        for asked, spec in _QUESTIONS.items():
            # A cut falls on an origin, where even the target's own outcome is out of bounds.
            cuts = (end - days * DAY - (spec.lead or 0) for days in (2, 9))
            results = [_check(name, model, contracts, spec, cut) for cut in cuts]
            checked = sum(count for count, _, _ in results)
            fault = next((each[1:] for each in results if each[1]), None)
            result, detail = fault or ("ok" if checked else "no forecasts", None)
            yield {"market": market, "question": asked, "simulated": True, "checked": checked} | {
                "result": result,
                "detail": detail,
            }


def _check(
    name: str, model: Model, contracts: list[Contract], spec: ForecastSpec, cut: int
) -> tuple[int, str | None, str | None]:
    schedule = WalkForward(model.span, cut - _LOOKED_AT, cut + _KEPT)

    def until_cut(market: list[Contract]) -> tuple[pl.DataFrame, str | None]:
        listing_periods = [series for contract in market for series in validate(contract, [])]
        outcome = forecast_series(
            listing_periods, Job({name: model}, schedule, [spec], check_leaks=False), Threads(1)
        )
        table = outcome.table()
        errors = (records[name].error for records in outcome.models.values())
        known = table.filter(pl.col("origin").dt.epoch("s") <= cut).drop("actual")
        return known, next(filter(None, errors), None)

    before, error = until_cut(contracts)
    if error:
        return len(before), "failed", error
    if until_cut([_rewritten(each, cut) for each in contracts])[0].equals(before):
        return len(before), None, None
    if not until_cut(contracts)[0].equals(before):
        return len(before), "not repeatable", "the same data gave other forecasts. Seed its draws"
    return len(before), "LEAK", f"forecasts made by {format_time(cut)} changed with later data"


def _with_gaps(contract: Contract, with_bars: bool, end: int) -> Contract:
    """Models leak most easily where they fill in what is missing."""
    time = pl.col("stamp").dt.epoch("s")
    bars_lost = time.is_between(end - 9 * DAY - 2 * HOUR, end - 9 * DAY + HOUR)
    if contract.symbol != Simulation().symbols()[0]:
        bars_lost = pl.lit(False)
    return replace(
        contract,
        settlements=contract.settlements.filter(time != end - 4 * DAY),
        premiums=contract.premiums.filter(~bars_lost & with_bars),
    )


def _rewritten(contract: Contract, cut: int) -> Contract:
    random, time = np.random.default_rng(cut), pl.col("stamp").dt.epoch("s")

    def scrambled(table: pl.DataFrame, column: str) -> pl.DataFrame:
        noise = pl.Series(random.normal(0, 3e-3, len(table)))
        changed = pl.when(time > cut).then(noise).otherwise(column).alias(column)
        return table.with_columns(changed).filter(time <= cut + _KEPT)

    rates, bars = scrambled(contract.settlements, "rate"), scrambled(contract.premiums, "premium")
    return replace(contract, settlements=rates, premiums=bars)
