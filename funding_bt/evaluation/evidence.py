"""One pass over the forecasts that gathers all that comparisons and reports are made from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from funding_bt.arrays import Map
from funding_bt.evaluation.leaderboard import POOLED
from funding_bt.evaluation.matrices import ModelKey, ScoreMatrix, map_score_matrices
from funding_bt.evaluation.sums import MODEL_KEY, ScoreSums, sum_scores, with_ranks
from funding_bt.evaluation.timeline import Loss, Timeline, timeline_of
from funding_bt.runs.parts import Source
from funding_bt.runs.table import TaskKey


class Group(NamedTuple):
    """What models are compared within. A lead or a horizon that was not asked for is zero."""

    venue: str
    lead_hours: float
    horizon_hours: float
    simulated: bool

    @classmethod
    def of(cls, task_key: TaskKey) -> "Group":
        return cls(task_key.venue, task_key.lead_hours, task_key.horizon_hours, task_key.simulated)


@dataclass
class Evidence:
    """`timelines` hold each group's ranked entrants, and end with those pooled over venues."""

    model_keys: list[ModelKey]
    tallies: list[ScoreSums] = field(default_factory=list)
    timelines: dict[Group, Timeline] = field(default_factory=dict)
    inspected: list[Any] = field(default_factory=list)

    def name(self, model_key: ModelKey) -> str:
        several = any(other.run != model_key.run for other in self.model_keys)
        return f"{model_key.model} ({model_key.run})" if several else model_key.model


def count_forecasts(sources: Sequence[Source], each: Map) -> pl.DataFrame:
    """The `n` of each block, with its case and entrant."""
    parts = [(source.run, part) for source in sources for part in source.parts]
    indexes = zip(parts, each(lambda pair: pair[1].index(), parts), strict=True)
    rows = [
        (*task_key, run, model, n) for (run, _), index in indexes for task_key, model, n in index
    ]
    return pl.DataFrame(rows, schema=[*TaskKey._fields, *MODEL_KEY, "n"], orient="row")


def model_keys_of(counts: pl.DataFrame) -> list[ModelKey]:
    return [ModelKey(*row) for row in counts[MODEL_KEY].unique(maintain_order=True).rows()]


def gather(
    sources: Sequence[Source],
    counts: pl.DataFrame,
    loss: Loss,
    seed: int,
    inspect: Callable[[ScoreMatrix, Timeline | None], Any],
    each: Map = map,
) -> Evidence:
    """`inspect` sees each contract's panel and timeline, and its results are kept in order."""
    ranked: dict[Group, list[ModelKey]] = defaultdict(list)
    for row in with_ranks(counts, Group._fields).filter("ranked").iter_rows():
        ranked[Group(*row[:4])].append(ModelKey(*row[4:6]))

    def digest(matrix: ScoreMatrix) -> tuple[ScoreSums, Timeline | None, Any]:
        timeline = timeline_of(matrix, ranked[Group.of(matrix.task_key)], loss, seed)
        return sum_scores(matrix), timeline, inspect(matrix, timeline)

    evidence = Evidence(model_keys_of(counts))
    timelines = evidence.timelines
    for sums, timeline, inspected in map_score_matrices(sources, digest, each):
        evidence.tallies.append(sums)
        evidence.inspected.append(inspected)
        if timeline is not None:
            _add(timelines, Group.of(sums.task_key), timeline)

    evidence.timelines = dict(sorted(timelines.items()))
    for pooled in sorted({group._replace(venue=POOLED) for group in ranked}):
        venues = [group for group in ranked if group._replace(venue=POOLED) == pooled]
        everywhere = [e for e in ranked[venues[0]] if all(e in ranked[each] for each in venues)]
        if len(venues) > 1 and everywhere and all(group in timelines for group in venues):
            for group in venues:
                _add(evidence.timelines, pooled, timelines[group].of(everywhere))
    return evidence


def _add(timelines: dict[Group, Timeline], group: Group, timeline: Timeline) -> None:
    if group in timelines:
        timelines[group].add(timeline)
    else:
        timelines[group] = timeline
