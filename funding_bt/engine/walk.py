"""The walk-forward loop: every model over every series, in the three stages of a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from funding_bt.arrays import Ints
from funding_bt.engine.executor import Threads
from funding_bt.engine.folder import write_part
from funding_bt.engine.plan import Question, Schedule, plan_series
from funding_bt.engine.rows import Answer, ask, to_table
from funding_bt.market.series import Series
from funding_bt.mechanism.symbols import asset_of
from funding_bt.models.interface import Model, Pool
from funding_bt.models.tracks import running_average
from funding_bt.times import format_duration, iso_time

PART_ROWS = 200_000

Progress = Callable[[int, int], None]
Pools = dict[tuple[str, str], Pool]


@dataclass(frozen=True)
class Job:
    """What to do with each series. Parts go into `folder`, or stay in memory without one."""

    models: Mapping[str, Model]
    schedule: Schedule
    questions: Sequence[Question] = (Question(),)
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
    """Forecast every target. `progress` gets (done, all) series."""
    origins = [
        np.concatenate([job.schedule.origins(series, question) for question in job.questions])
        for series in market
    ]
    pools = pool_venues(market, origins, job.models, executor)
    outcome = Outcome()
    outcome.pools = [
        {"venue": venue, "model": name, "grid": grid, "symbols": symbols}
        for (venue, name), pool in pools.items()
        for grid, symbols in pool.members.items()
    ]
    # A row with samples is several times the size of one without.
    size = len(job.models) * sum(4 if question.horizon else 1 for question in job.questions)
    batches = enumerate(_batches(market, size, executor.jobs))
    for records, table in executor.map(partial(_predict, job, pools), batches):
        outcome.series += records
        if table is not None:
            outcome.tables.append(table)
        if progress is not None:
            progress(len(outcome.series), len(market))
    return outcome


def pool_venues(
    market: Sequence[Series],
    origins: Sequence[Ints],
    models: Mapping[str, Model],
    executor: Threads,
) -> Pools:
    """Each model's pool on each venue, at every origin that any of its series has."""
    pools = {}
    for venue in dict.fromkeys(series.venue.name for series in market):
        own = [number for number, series in enumerate(market) if series.venue.name == venue]
        shared = pl.Series(np.concatenate([origins[number] for number in own])).unique().sort()
        moments = shared.to_numpy(writable=True)
        members = [market[number] for number in own]
        for name, model in models.items():
            if model.pools:
                summaries = list(executor.map(partial(model.summarise, origins=moments), members))
                pools[venue, name] = model.pool(moments, summaries)
            else:
                pools[venue, name] = Pool()
    return pools


def _batches(market: Sequence[Series], size: int, jobs: int) -> Iterator[list[Series]]:
    """Whole contracts, in parts small enough to bound memory and to keep every core busy."""
    most = min(PART_ROWS, size * sum(len(series.time) for series in market) / (2 * jobs))
    batch: list[Series] = []
    rows = 0
    for _, lives in groupby(market, lambda series: (series.venue.name, series.symbol)):
        for series in lives:
            batch.append(series)
            rows += size * len(series.time)
        if rows >= most:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _predict(
    job: Job, pools: Pools, batch: tuple[int, list[Series]]
) -> tuple[list[dict[str, Any]], pl.DataFrame | None]:
    number, members = batch
    records = []
    answers: list[Answer] = []
    for series in members:
        accounts: dict[str, Any] = {}
        for question in job.questions:
            plan = plan_series(series, job.schedule, question)
            for name, model in job.models.items():
                answers.append(ask(series, plan, name, model, pools[series.venue.name, name]))
                _add(accounts, {"models": {name: answers[-1].record}})
            if question.lead is not None:
                blind = int(np.isnan(running_average(series, plan.targets)).sum())
                _add(accounts, {"origins_without_bars": {format_duration(question.lead): blind}})
        records.append(_describe(series) | accounts)
    table = to_table(answers)
    if job.folder is None:
        return records, table
    write_part(job.folder, number, table)
    return records, None


def _add(totals: dict[str, Any], counts: Mapping[str, Any]) -> None:
    """Add up nested counts."""
    for key, count in counts.items():
        if isinstance(count, Mapping):
            _add(totals.setdefault(key, {}), count)
        else:
            totals[key] = totals.get(key, 0) + count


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
        "gaps": series.gaps,
        "hours": np.flatnonzero(np.bincount(series.hours)).tolist(),
        "hours_inferred": series.hours_inferred,
        "bars": {format_duration(bars.width): len(bars.close) for bars in series.bars},
        "rebuild_rmse_bp": None if error is None else error * 1e4,
        "fingerprint": series.fingerprint(),
    }
