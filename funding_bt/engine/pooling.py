"""A run's second stage: models summarise each series, and pool the summaries of each venue."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pickle import PicklingError
from typing import Any

from funding_bt.arrays import Ints
from funding_bt.engine.batches import Batch
from funding_bt.engine.job import Job
from funding_bt.errors import explain
from funding_bt.models.interface import Model, Pool
from funding_bt.parallel import Executor
from funding_bt.progress import tracked
from funding_bt.runs.manifest import PoolRecord
from funding_bt.scratch import LazyList, Ref, ScratchStore

# Where a model failed, the text of its error stands in for what it should have made.
Summaries = Ref[list[Any]] | str


@dataclass
class Pools:
    """Each model's pool on each venue, keyed by venue and model."""

    refs: dict[tuple[str, str], Ref[Pool | str]] = field(default_factory=dict)

    def get(self, venue: str, model: str) -> Pool | str:
        """Return the pool, an empty one if the model does not pool, or the error that it met."""
        ref = self.refs.get((venue, model))
        return Pool() if ref is None else ref.get()


def pool_venues(
    batches: Sequence[Batch], origins: Mapping[str, Ints], job: Job, executor: Executor
) -> tuple[Pools, list[PoolRecord]]:
    """Make each model's pool on each venue, at that venue's `origins`."""
    pools, records = Pools(), list[PoolRecord]()
    if not (models := {name: model for name, model in job.models.items() if model.pools}):
        return pools, records
    moments = {venue: job.scratch.put(each) for venue, each in origins.items()}
    summaries = defaultdict(list)
    summarised = executor.map(partial(_summarise, models, moments, job), batches)
    summarised = tracked(summarised, "Summarising contracts", len(batches))
    for batch, by_model in zip(batches, summarised, strict=True):
        for name, made in by_model.items():
            summaries[batch.venue, name].append(made)
    tasks = [(models[name], moments[venue], made) for (venue, name), made in summaries.items()]
    pooled = tracked(executor.map(partial(_pool, job.scratch), tasks), "Pooling", len(tasks))
    for key, (ref, members) in zip(summaries, pooled, strict=True):
        pools.refs[key] = ref
        records += (PoolRecord(*key, grid, symbols) for grid, symbols in members.items())
    return pools, records


def _summarise(
    models: Mapping[str, Model],
    moments: Mapping[str, Ref[Ints]],
    job: Job,
    batch: Batch,
) -> dict[str, Summaries]:
    origins, market = moments[batch.venue].get(), [*map(job.schedule.for_pooling, batch.series)]

    def summaries_of(model: Model) -> Summaries:
        made = []
        for series in market:
            try:
                made.append(model.summarise(series, origins))
            except (Exception, SystemExit) as error:
                return f"in summarising {series.symbol}, {explain(error)}"
        return _put(job.scratch, made)

    return {name: summaries_of(model) for name, model in models.items()}


def _pool(
    scratch: ScratchStore, task: tuple[Model, Ref[Ints], list[Summaries]]
) -> tuple[Ref[Pool | str], dict[str, list[str]]]:
    model, origins, summaries = task
    if failure := next((made for made in summaries if isinstance(made, str)), None):
        return scratch.put(failure), {}
    try:
        pool = model.pool(origins.get(), LazyList([s for s in summaries if isinstance(s, Ref)]))
    except (Exception, SystemExit) as error:
        return scratch.put(f"in pooling, {explain(error)}"), {}
    ref = _put(scratch, pool)
    return (scratch.put(ref), {}) if isinstance(ref, str) else (ref, pool.members)


def _put(scratch: ScratchStore, value: Any) -> Ref[Any] | str:
    try:
        return scratch.put(value)
    except (TypeError, PicklingError) as error:
        return f"what it summarises and pools must pickle: {explain(error)}"
