"""Asking one model about one series, and laying the answers out as the forecast table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from funding_bt.engine.plan import Plan, count_skips
from funding_bt.errors import InputError
from funding_bt.market.series import Series
from funding_bt.market.tables import conform
from funding_bt.mechanism.columns import FORECASTS, family_of, law_columns
from funding_bt.models.interface import Model, Pool, Skip
from funding_bt.times import HOUR, format_time


@dataclass(frozen=True)
class Answer:
    """One model on one series: what all its rows share, what they do not, and the accounts."""

    labels: dict[str, Any]
    columns: dict[str, NDArray[Any]]
    record: dict[str, Any]


def ask(series: Series, plan: Plan, name: str, model: Model, pool: Pool) -> Answer:
    targets = plan.targets
    forecast = model.predict(series, targets, pool)
    # A model may have a longer window than the run's.
    skip = np.where(targets.origin < series.time[0] + model.span, Skip.WARM_UP, forecast.skip)
    g, of_integral, horizon = targets.terms.transform, forecast.of_integral, targets.horizon
    if horizon is not None:
        g, of_integral = g.of_sums(targets.settlements), np.zeros(len(targets), bool)
    columns: dict[str, NDArray[Any]] = {
        "origin": 1000 * targets.origin,
        "target": 1000 * (targets.time if horizon is None else targets.origin + horizon),
        "hours": targets.hours if horizon is None else np.full(len(targets), horizon // HOUR),
        "actual": plan.actual,
        "input": forecast.from_premium,
        **law_columns(forecast.law, g, of_integral),
    }
    if skip.any():
        made = np.flatnonzero(skip == Skip.NONE)
        columns = {key: column[made] for key, column in columns.items()}
    for parameter in vars(forecast.law):
        if not (finite := np.isfinite(columns[parameter])).all():
            when = format_time(columns["target"][np.nonzero(~finite)[0][0]] / 1000)
            raise InputError(
                f"Model {name!r} gives no finite {parameter} for {series.symbol} at {when}. "
                "Run it with its default options."
            )

    skipped = plan.skipped + count_skips(skip)
    count, from_premium = len(columns["actual"]), int(columns["input"].sum())
    record = {
        "expected": count + skipped.total(),
        "forecast": count,
        "skipped": {reason.name.lower(): n for reason, n in skipped.items()},
        "input": {"premium": from_premium, "rates": count - from_premium},
        **forecast.details,
    }
    labels = {
        "venue": series.venue.name,
        "symbol": series.symbol,
        "model": name,
        "lead_hours": targets.lead and targets.lead / HOUR,
        "horizon_hours": horizon and horizon / HOUR,
        "simulated": series.simulated,
        "family": family_of(forecast.law),
    }
    return Answer(labels, columns, record)


def to_table(answers: Sequence[Answer]) -> pl.DataFrame:
    """The rows of all `answers`, in the schema `FORECASTS`. NaN becomes null."""
    sizes = [answer.record["forecast"] for answer in answers]
    owner = pl.Series(np.repeat(np.arange(len(answers), dtype=np.uint32), sizes))
    columns = {}
    for name, kind in FORECASTS.items():
        if name in answers[0].labels:
            labels = pl.Series([answer.labels[name] for answer in answers], dtype=kind)
            alike = labels.n_unique() == 1
            columns[name] = labels.new_from_index(0, len(owner)) if alike else labels.gather(owner)
        elif any(name in answer.columns for answer in answers):
            columns[name] = _stack(name, answers, sizes)
    columns["input"] = pl.Series(["rates", "premium"]).gather(columns["input"].cast(pl.UInt32))
    return conform(pl.DataFrame(columns), FORECASTS)


def _stack(name: str, answers: Sequence[Answer], sizes: list[int]) -> pl.Series:
    pieces = [answer.columns.get(name) for answer in answers]
    if name == "samples":
        nothing = pl.Series(dtype=FORECASTS[name]).clear(max(sizes))
        return pl.concat(
            pl.Series(piece.astype(np.float32)).arr.to_list()
            if piece is not None and size
            else nothing[:size]
            for piece, size in zip(pieces, sizes, strict=True)
        )
    blank = np.full(max(sizes), np.nan)
    filled = [
        blank[:size] if piece is None else piece for piece, size in zip(pieces, sizes, strict=True)
    ]
    return pl.Series(np.concatenate(filled), nan_to_null=True)
