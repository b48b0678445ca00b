"""A run's second stage: models summarise each series, and pool the summaries of a venue."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pickle import PicklingError
from typing import Any

from funding_bt.arrays import Ints
from funding_bt.engine.executor import Executor
from funding_bt.engine.shelf import Chain, Shelf, Ticket
from funding_bt.errors import explain
from funding_bt.market.series import Series
from funding_bt.models.interface import Model, Pool

# Text stands in for what a model failed to make, and says why.
Summaries = Ticket[list[Any]] | str


@dataclass(frozen=True)
class Batch:
    """Whole contracts of one venue: the unit of work, and of a Parquet part."""

    venue: str
    series: Chain[Series]


@dataclass
class Pools:
    """By venue and model. `members` says, for `run.json`, which contracts were pooled."""

    tickets: dict[tuple[str, str], Ticket[Pool | str]] = field(default_factory=dict)
    members: list[dict[str, Any]] = field(default_factory=list)

    def get(self, venue: str, model: str) -> Pool | str:
        ticket = self.tickets.get((venue, model))
        return Pool() if ticket is None else ticket.get()


def pool_venues(
    batches: Sequence[Batch],
    origins: Mapping[str, Ints],
    models: Mapping[str, Model],
    executor: Executor,
    shelf: Shelf,
) -> Pools:
    """Each model's pool on each venue, at that venue's `origins`."""
    pools, pooling = Pools(), {name: model for name, model in models.items() if model.pools}
    if not pooling:
        return pools
    moments = {venue: shelf.put(each) for venue, each in origins.items()}
    summaries = defaultdict(list)
    summarised = executor.map(partial(_summarise, pooling, moments, shelf), batches)
    for batch, by_model in zip(batches, summarised, strict=True):
        for name, own in by_model.items():
            summaries[batch.venue, name].append(own)
    tasks = [(pooling[name], moments[venue], own) for (venue, name), own in summaries.items()]
    for key, (ticket, members) in zip(
        summaries, executor.map(partial(_pool, shelf), tasks), strict=True
    ):
        pools.tickets[key] = ticket
        pools.members += (
            {"venue": key[0], "model": key[1], "grid": grid, "symbols": symbols}
            for grid, symbols in members.items()
        )
    return pools


def _summarise(
    models: Mapping[str, Model], moments: Mapping[str, Ticket[Ints]], shelf: Shelf, batch: Batch
) -> dict[str, Summaries]:
    origins = moments[batch.venue].get()
    made: dict[str, list[Any]] = {name: [] for name in models}
    errors: dict[str, str] = {}
    for series in batch.series:
        for name in models.keys() - errors:
            try:
                made[name].append(models[name].summarise(series, origins))
            except (Exception, SystemExit) as error:
                errors[name] = f"in summarising {series.symbol}, {explain(error)}"
    return {name: errors.get(name) or _shelved(shelf, own) for name, own in made.items()}


def _pool(
    shelf: Shelf, task: tuple[Model, Ticket[Ints], list[Summaries]]
) -> tuple[Ticket[Pool | str], dict[str, list[str]]]:
    model, origins, summaries = task
    if failure := next((own for own in summaries if isinstance(own, str)), None):
        return shelf.put(failure), {}
    try:
        pool = model.pool(origins.get(), Chain([s for s in summaries if isinstance(s, Ticket)]))
    except (Exception, SystemExit) as error:
        return shelf.put(f"in pooling, {explain(error)}"), {}
    ticket = _shelved(shelf, pool)
    return (shelf.put(ticket), {}) if isinstance(ticket, str) else (ticket, pool.members)


def _shelved(shelf: Shelf, value: Any) -> Ticket[Any] | str:
    try:
        return shelf.put(value)
    except (TypeError, PicklingError) as error:
        return f"what it summarises and pools must pickle: {explain(error)}"
