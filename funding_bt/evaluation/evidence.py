"""One pass over the forecasts that gathers all that comparisons and reports are made from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from funding_bt.arrays import Map
from funding_bt.evaluation.leaderboard import POOLED
from funding_bt.evaluation.panels import Entrant, Panel, map_panels
from funding_bt.evaluation.parts import Source
from funding_bt.evaluation.sums import ENTRANT, Tally, tally, with_ranks
from funding_bt.evaluation.timeline import Loss, Timeline, timeline_of
from funding_bt.mechanism.columns import Case


class Group(NamedTuple):
    """What models are compared within. A lead or a horizon that was not asked for is zero."""

    venue: str
    lead_hours: float
    horizon_hours: float
    simulated: bool

    @classmethod
    def of(cls, case: Case) -> "Group":
        return cls(case.venue, case.lead_hours, case.horizon_hours, case.simulated)


@dataclass
class Evidence:
    """`timelines` hold each group's ranked entrants, and end with those pooled over venues."""

    entrants: list[Entrant]
    tallies: list[Tally] = field(default_factory=list)
    timelines: dict[Group, Timeline] = field(default_factory=dict)
    inspected: list[Any] = field(default_factory=list)

    def name(self, entrant: Entrant) -> str:
        several = any(other.run != entrant.run for other in self.entrants)
        return f"{entrant.model} ({entrant.run})" if several else entrant.model


def count_forecasts(sources: Sequence[Source], each: Map) -> pl.DataFrame:
    """The `n` of each block, with its case and entrant."""
    parts = [(source.run, part) for source in sources for part in source.parts]
    indexes = zip(parts, each(lambda pair: pair[1].index(), parts), strict=True)
    rows = [(*case, run, model, n) for (run, _), index in indexes for case, model, n in index]
    return pl.DataFrame(rows, schema=[*Case._fields, *ENTRANT, "n"], orient="row")


def entrants_of(counts: pl.DataFrame) -> list[Entrant]:
    return [Entrant(*row) for row in counts[ENTRANT].unique(maintain_order=True).rows()]


def gather(
    sources: Sequence[Source],
    counts: pl.DataFrame,
    loss: Loss,
    seed: int,
    inspect: Callable[[Panel, Timeline | None], Any],
    each: Map = map,
) -> Evidence:
    """`inspect` sees each contract's panel and timeline, and its results are kept in order."""
    ranked: dict[Group, list[Entrant]] = defaultdict(list)
    for row in with_ranks(counts, Group._fields).filter("ranked").iter_rows():
        ranked[Group(*row[:4])].append(Entrant(*row[4:6]))

    def digest(panel: Panel) -> tuple[Tally, Timeline | None, Any]:
        timeline = timeline_of(panel, ranked[Group.of(panel.case)], loss, seed)
        return tally(panel), timeline, inspect(panel, timeline)

    evidence = Evidence(entrants_of(counts))
    timelines = evidence.timelines
    for sums, timeline, inspected in map_panels(sources, digest, each):
        evidence.tallies.append(sums)
        evidence.inspected.append(inspected)
        if timeline is not None:
            _add(timelines, Group.of(sums.case), timeline)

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
