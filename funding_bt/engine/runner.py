"""The walk-forward loop: every model over every series of a surveyed market."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from funding_bt.engine.contracts import LoadedContract, Market, load_contracts, loaders_of
from funding_bt.engine.pooling import Batch, Pools, pool_venues
from funding_bt.engine.predicting import ask
from funding_bt.engine.schedule import ForecastSpec, Schedule, plan_series
from funding_bt.interrupts import stop_if_abandoned
from funding_bt.market.series import Series
from funding_bt.models.inputs import running_average
from funding_bt.models.interface import Model
from funding_bt.parallel import Executor
from funding_bt.runs.table import TableBlock
from funding_bt.scratch import LazyList, ScratchStore
from funding_bt.times import format_duration

PART_ROWS = 200_000

Progress = Callable[[int, int], None]


def _keep(number: int, blocks: list[TableBlock]) -> list[TableBlock]:
    return blocks


@dataclass(frozen=True)
class Job:
    """What to ask of each series. `deliver` takes each numbered batch's forecasts, in its task."""

    models: Mapping[str, Model]
    schedule: Schedule
    specs: Sequence[ForecastSpec] = (ForecastSpec(),)
    scratch: ScratchStore = field(default_factory=ScratchStore)
    deliver: Callable[[int, list[TableBlock]], Any] = _keep


@dataclass
class Outcome:
    """The accounts for `run.json`, and what `deliver` gave for each batch with a forecast."""

    pools: list[dict[str, Any]]
    series: list[dict[str, Any]] = field(default_factory=list)
    delivered: list[Any] = field(default_factory=list)


def walk_forward(
    market: Market, job: Job, executor: Executor, progress: Progress | None = None
) -> Outcome:
    """Forecast every target. `progress` gets (done, all) series."""
    batches = list(_batches(market.contracts, job, executor.jobs))
    pools = pool_venues(batches, market.origins, job.models, executor, job.scratch)
    outcome = Outcome(pools.members)
    records = [record for contract in market.contracts for record in contract.records]
    task = partial(_predict, job, Pools(pools.refs))
    for accounts, delivered in executor.map(task, enumerate(batches)):
        for account in accounts:
            outcome.series.append(records[len(outcome.series)] | account)
        outcome.delivered += delivered
        if progress is not None:
            progress(len(outcome.series), len(records))
    return outcome


def forecast_series(market: Sequence[Series], job: Job, executor: Executor) -> Outcome:
    """`walk_forward` over series that are at hand."""
    surveyed = load_contracts(
        loaders_of(market), job.schedule, job.specs, executor, job.scratch, []
    )
    return walk_forward(surveyed, job, executor)


def _batches(contracts: Sequence[LoadedContract], job: Job, jobs: int) -> Iterator[Batch]:
    """Whole contracts, in parts small enough to bound memory and to keep every core busy."""
    # A row with samples is several times the size of one without.
    size = sum(
        max(model.row_weight, 4 if spec.horizon else 1)
        for model in job.models.values()
        for spec in job.specs
    )

    def rows_of(contract: LoadedContract) -> int:
        return size * sum(int(record["settlements"]) for record in contract.records)

    most = min(PART_ROWS, sum(map(rows_of, contracts)) / (2 * jobs))
    for venue, own in groupby(contracts, lambda contract: contract.venue):
        refs, rows = [], 0
        for contract in own:
            refs.append(contract.listing_periods)
            rows += rows_of(contract)
            if rows >= most:
                yield Batch(venue, LazyList(refs))
                refs, rows = [], 0
        if refs:
            yield Batch(venue, LazyList(refs))


def _predict(
    job: Job, pools: Pools, numbered: tuple[int, Batch]
) -> tuple[list[dict[str, Any]], list[Any]]:
    number, batch = numbered
    own_pools = {name: pools.get(batch.venue, name) for name in job.models}
    accounts: list[dict[str, Any]] = []
    blocks = []
    for series in batch.series:
        accounts.append({})
        for spec in job.specs:
            plan = plan_series(series, job.schedule, spec)
            for name, model in job.models.items():
                stop_if_abandoned()
                answer = ask(series, plan, name, model, own_pools[name])
                _add(accounts[-1], {"models": {name: answer.record}})
                blocks += [answer.block] if len(answer.block) else []
            if spec.lead is not None:
                blind = int(np.isnan(running_average(series, plan.targets)).sum())
                lead = format_duration(spec.lead)
                _add(accounts[-1], {"origins_without_bars": {lead: blind}})
    return accounts, [job.deliver(number, blocks)] if blocks else []


def _add(totals: dict[str, Any], counts: Mapping[str, Any]) -> None:
    """Add up nested counts. Of texts, the first stays."""
    for key, count in counts.items():
        if isinstance(count, dict):
            _add(totals.setdefault(key, {}), count)
        elif isinstance(count, str):
            totals.setdefault(key, count)
        else:
            totals[key] = totals.get(key, 0) + count
