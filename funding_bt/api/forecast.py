"""`forecast`: the next settlement, or a horizon, for each contract."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from funding_bt.api.live import Present, present
from funding_bt.arguments import Names, When
from funding_bt.data.loading import stale_message
from funding_bt.distributions.families import QUANTILES
from funding_bt.engine.live import answer_live
from funding_bt.errors import InputError
from funding_bt.evaluation.scores import score_rows
from funding_bt.notes import announce
from funding_bt.runs.table import to_table
from funding_bt.times import HOUR, HOURS_A_YEAR, format_time

DEFAULT_MODEL = "adaptive"


@dataclass(frozen=True, eq=False)
class Outlook:
    """A table of forecasts. `failures` names stale data, and what has no forecast."""

    table: pl.DataFrame
    failures: list[str]


def forecast(
    venue: Names,
    *,
    symbols: Names | None = None,
    models: Any = None,
    horizons: Names | None = None,
    at: When | None = None,
    window: str | None = None,
    **source: Any,
) -> Outlook:
    """Forecast each contract from its latest closed bar or settlement, as a backtest would.

    `at` is any past time, and defaults to now. `source` takes the arguments of `backtest` that
    choose the data: `store`, `fetch`, `data`, `sample`, `rules` and those that go with them.
    """
    chosen = {"models": models or DEFAULT_MODEL, "horizons": horizons, "window": window}
    now = present({"venue": venue, "symbols": symbols} | chosen | source, at)
    table, failures = live_table(now)
    announce(failures, logging.ERROR)
    shown = table.select(
        "venue", "symbol", "model", "simulated", "origin", "target", "hours", "horizon_hours",
        "mean", "annualised", *QUANTILES, "p_interest", "p_negative", "input", "age_hours", "stale",
    )  # fmt: skip
    return Outlook(shown, now.failures + failures)


def live_table(now: Present) -> tuple[pl.DataFrame, list[str]]:
    """Rows of the forecast table, with what a live reader also wants, and the failures."""
    horizons = [spec.horizon for spec in now.settings.specs()]
    blocks, failures, stale_rows = [], [], []
    broken = False
    answered = answer_live(now.market, now.next_targets, horizons, now.models, now.executor)
    for series, own in zip(now.market, answered, strict=True):
        who, stale = f"{series.venue.name} {series.symbol}", series.is_stale(now.moment)
        if stale:
            message = stale_message(series.venue.name, series.symbol, int(series.time[-1]))
            failures.append(f"{message} Add --fetch.")
        for answer in own:
            if answer.record["forecast"]:
                blocks.append(answer.block)
                stale_rows.append(stale)
            elif now.settings.symbols or "warm_up" not in answer.record["skipped"]:
                skipped = "".join(answer.record["skipped"]).replace("_", " ")
                reason = answer.record.get("error", skipped)
                failures.append(f"{who} has no forecast from {answer.block.model}: {reason}.")
                broken |= "error" in answer.record
            else:
                announce([f"{who} is left out: it has less history than the window."])
    if broken and not blocks:
        raise InputError(failures[-1])
    if not blocks:
        raise InputError(
            f"Too little history at {format_time(now.moment)}: a forecast needs the window of "
            f"{now.settings.window} before it. Get more data, or give a shorter --window."
        )
    table = to_table(blocks)
    below_zero = score_rows(replace(block, actual=np.zeros(1)) for block in blocks)["pit_low"]
    table = table.with_columns(
        annualised=pl.col("mean") * HOURS_A_YEAR / pl.col("hours"),
        p_negative=below_zero,
        age_hours=(now.moment - pl.col("origin").dt.epoch("s")) / HOUR,
        stale=np.array(stale_rows),
    )
    return table, list(dict.fromkeys(failures))
