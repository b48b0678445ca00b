"""The walk-forward loop: every model over every series, in the three stages of a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from funding_bt.engine.executor import Threads
from funding_bt.engine.folder import write_part
from funding_bt.engine.plan import Schedule, plan_series
from funding_bt.engine.rows import Answer, ask, to_table
from funding_bt.market.series import Series
from funding_bt.mechanism.symbols import asset_of
from funding_bt.models.interface import Model, Pool
from funding_bt.times import format_duration, iso_time

PART_ROWS = 200_000

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Job:
    """What to do with each series. Parts go into `folder`, or stay in memory without one."""

    models: Mapping[str, Model]
    schedule: Schedule
    folder: Path | None = None


@dataclass
class Outcome:
    """The accounts for `run.json`, and the forecasts if they were not written."""

    series: list[dict[str, Any]] = field(default_factory=list)
    pools: list[dict[str, Any]] = field(default_factory=list)
    tables: list[pl.DataFrame] = field(default_factory=list)


def walk_forward(
    market: Sequence[Series], job: Job, executor: Threads, progress: Progress | None = None
) -> Outcome:
    """Forecast every target. `market` is ordered by venue; `progress` gets (done, all) series."""
    outcome = Outcome()
    pools: dict[tuple[str, str], Pool] = {}
    for venue, members in groupby(market, lambda series: series.venue.name):
        for name, pool in _pool(list(members), job, executor):
            pools[venue, name] = pool
            outcome.pools += [
                {"venue": venue, "model": name, "grid": grid, "symbols": symbols}
                for grid, symbols in pool.members.items()
            ]
    batches = enumerate(_batches(market, len(job.models), executor.jobs))
    for records, table in executor.map(partial(_predict, job, pools), batches):
        outcome.series += records
        if table is not None:
            outcome.tables.append(table)
        if progress is not None:
            progress(len(outcome.series), len(market))
    return outcome


def _pool(members: list[Series], job: Job, executor: Threads) -> Iterator[tuple[str, Pool]]:
    origins = np.unique(
        np.concatenate([series.time[job.schedule.askable(series) - 1] for series in members])
    )
    for name, model in job.models.items():
        if model.pools:
            summaries = list(executor.map(partial(model.summarise, origins=origins), members))
            yield name, model.pool(origins, summaries)
        else:
            yield name, Pool()


def _batches(market: Sequence[Series], models: int, jobs: int) -> Iterator[list[Series]]:
    """Whole contracts, in parts small enough to bound memory and to keep every core busy."""
    most = min(PART_ROWS, models * sum(len(series.time) for series in market) / (2 * jobs))
    batch: list[Series] = []
    rows = 0
    for _, lives in groupby(market, lambda series: (series.venue.name, series.symbol)):
        for series in lives:
            batch.append(series)
            rows += models * len(series.time)
        if rows >= most:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _predict(
    job: Job, pools: Mapping[tuple[str, str], Pool], batch: tuple[int, list[Series]]
) -> tuple[list[dict[str, Any]], pl.DataFrame | None]:
    number, members = batch
    records = []
    answers: list[Answer] = []
    for series in members:
        plan = plan_series(series, job.schedule)
        own = {
            name: ask(series, plan, name, model, pools[series.venue.name, name])
            for name, model in job.models.items()
        }
        records.append(_describe(series) | {"models": {name: own[name].record for name in own}})
        answers += own.values()
    table = to_table(answers)
    if job.folder is None:
        return records, table
    write_part(job.folder, number, table)
    return records, None


def _describe(series: Series) -> dict[str, Any]:
    error = series.rebuild_rmse()
    return {
        "venue": series.venue.name,
        "symbol": series.symbol,
        "asset": asset_of(series.symbol),
        "simulated": series.simulated,
        "first": iso_time(series.time[0]),
        "last": iso_time(series.time[-1]),
        "settlements": len(series.time),
        "gaps": int((~series.follows[1:]).sum()),
        "hours": np.flatnonzero(np.bincount(series.hours)).tolist(),
        "hours_inferred": series.hours_inferred,
        "bars": {format_duration(bars.width): len(bars.close) for bars in series.bars},
        "rebuild_rmse_bp": None if error is None else error * 1e4,
        "fingerprint": series.fingerprint(),
    }
