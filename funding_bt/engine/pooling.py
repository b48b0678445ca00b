"""A run's second stage: models summarise each series, and pool the summaries of a venue."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pickle import PicklingError
from typing import Any

from funding_bt.arrays import Ints
from funding_bt.errors import explain
from funding_bt.market.series import Series
from funding_bt.models.interface import Model, Pool
from funding_bt.parallel import Executor
from funding_bt.scratch import LazyList, Ref, ScratchStore

# Text stands in for what a model failed to make, and says why.
Summaries = Ref[list[Any]] | str


@dataclass(frozen=True)
class Batch:
    """Whole contracts of one venue: the unit of work, and of a Parquet part."""

    venue: str
    series: LazyList[Series]


@dataclass
class Pools:
    """By venue and model. `members` says, for `run.json`, which contracts were pooled."""

    refs: dict[tuple[str, str], Ref[Pool | str]] = field(default_factory=dict)
    members: list[dict[str, Any]] = field(default_factory=list)

    def get(self, venue: str, model: str) -> Pool | str:
        ref = self.refs.get((venue, model))
        return Pool() if ref is None else ref.get()


def pool_venues(
    batches: Sequence[Batch],
    origins: Mapping[str, Ints],
    models: Mapping[str, Model],
    executor: Executor,
    scratch: ScratchStore,
) -> Pools:
    """Each model's pool on each venue, at that venue's `origins`."""
    pools, pooling = Pools(), {name: model for name, model in models.items() if model.pools}
    if not pooling:
        return pools
    moments = {venue: scratch.put(each) for venue, each in origins.items()}
    summaries = defaultdict(list)
    summarised = executor.map(partial(_summarise, pooling, moments, scratch), batches)
    for batch, by_model in zip(batches, summarised, strict=True):
        for name, own in by_model.items():
            summaries[batch.venue, name].append(own)
    tasks = [(pooling[name], moments[venue], own) for (venue, name), own in summaries.items()]
    for key, (ref, members) in zip(
        summaries, executor.map(partial(_pool, scratch), tasks), strict=True
    ):
        pools.refs[key] = ref
        pools.members += (
            {"venue": key[0], "model": key[1], "grid": grid, "symbols": symbols}
            for grid, symbols in members.items()
        )
    return pools


def _summarise(
    models: Mapping[str, Model],
    moments: Mapping[str, Ref[Ints]],
    scratch: ScratchStore,
    batch: Batch,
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
    return {name: errors.get(name) or _shelved(scratch, own) for name, own in made.items()}


def _pool(
    scratch: ScratchStore, task: tuple[Model, Ref[Ints], list[Summaries]]
) -> tuple[Ref[Pool | str], dict[str, list[str]]]:
    model, origins, summaries = task
    if failure := next((own for own in summaries if isinstance(own, str)), None):
        return scratch.put(failure), {}
    try:
        pool = model.pool(origins.get(), LazyList([s for s in summaries if isinstance(s, Ref)]))
    except (Exception, SystemExit) as error:
        return scratch.put(f"in pooling, {explain(error)}"), {}
    ref = _shelved(scratch, pool)
    return (scratch.put(ref), {}) if isinstance(ref, str) else (ref, pool.members)


def _shelved(scratch: ScratchStore, value: Any) -> Ref[Any] | str:
    try:
        return scratch.put(value)
    except (TypeError, PicklingError) as error:
        return f"what it summarises and pools must pickle: {explain(error)}"
