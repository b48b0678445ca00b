"""Cohorts: the sets of models that are tested against each other, on their common targets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import polars as pl

from funding_bt.evaluation.common_targets import LEAST_SHARE_TO_RANK, POOLED, with_ranks
from funding_bt.evaluation.matrices import MODEL_KEY, SPEC_KEYS, ModelKey
from funding_bt.evaluation.timeline import Timeline
from funding_bt.runs.table import TaskKey


class Cohort(NamedTuple):
    """The ranked models of one venue, lead and horizon. One that was not asked for is zero.

    They are those of all the runs, or if `run` is set, those of that run alone.
    """

    venue: str
    lead_hours: float
    horizon_hours: float
    simulated: bool
    run: str = ""

    @classmethod
    def of(cls, task_key: TaskKey, run: str = "") -> "Cohort":
        venue, _, lead_hours, horizon_hours, simulated = task_key
        return cls(venue, lead_hours, horizon_hours, simulated, run)

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> "Cohort":
        """Return the cohort of a row of tests, in which what was not asked for is null."""
        lead_hours, horizon_hours = (row.get(key) or 0 for key in SPEC_KEYS)
        return cls(row["venue"], lead_hours, horizon_hours, row["simulated"], row.get("run") or "")


_GROUP = list(Cohort._fields[:4])


def model_keys_of(counts: pl.DataFrame) -> list[ModelKey]:
    """List the models in a table with the columns `run` and `model`."""
    return [ModelKey(*row) for row in counts[MODEL_KEY].unique(maintain_order=True).rows()]


def plan_cohorts(counts: pl.DataFrame) -> dict[Cohort, list[ModelKey]]:
    """Return the members of every cohort that may be needed, given each block's size.

    Where several runs ask one question, each gets a cohort too, in case they cover other targets.
    """
    members: dict[Cohort, list[ModelKey]] = defaultdict(list)
    for *group, run, model, _, _ in with_ranks(counts, _GROUP).filter("ranked").iter_rows():
        members[Cohort(*group)].append(ModelKey(run, model))
    shared = counts.filter(pl.col("run").n_unique().over(_GROUP) > 1).with_columns(alone="run")
    for *group, run, model, _, _ in with_ranks(shared, [*_GROUP, "alone"]).filter("ranked").rows():
        members[Cohort(*group)].append(ModelKey(run, model))
    return dict(members)


def needed(timelines: Mapping[Cohort, Timeline]) -> dict[Cohort, Timeline]:
    """Drop the cohort of each run that the cohort of all runs already stands for, and sort them."""

    def is_covered(cohort: Cohort) -> bool:
        joint = timelines.get(cohort._replace(run=""))
        return (
            joint is not None
            and joint is not timelines[cohort]
            and any(member.run == cohort.run for member in joint.model_keys)
            and joint.count.sum() >= LEAST_SHARE_TO_RANK * timelines[cohort].count.sum()
        )

    return {cohort: timelines[cohort] for cohort in sorted(timelines) if not is_covered(cohort)}


def pooled(
    members: Mapping[Cohort, list[ModelKey]], timelines: Mapping[Cohort, Timeline]
) -> dict[Cohort, Timeline]:
    """Pool the venues of each lead and horizon, over the models that are ranked on all of them."""
    venues = defaultdict(list)
    for cohort in (each for each in members if not each.run):
        venues[cohort._replace(venue=POOLED)].append(cohort)
    totals: dict[Cohort, Timeline] = {}
    for total, cohorts in sorted(venues.items()):
        everywhere = [m for m in members[cohorts[0]] if all(m in members[c] for c in cohorts)]
        if len(cohorts) > 1 and everywhere and all(cohort in timelines for cohort in cohorts):
            add_timelines(totals, ((total, timelines[c].only(everywhere)) for c in cohorts))
    return totals


def add_timelines(totals: dict[Cohort, Timeline], more: Iterable[tuple[Cohort, Timeline]]) -> None:
    """Add each timeline to its cohort's total."""
    for cohort, timeline in more:
        if cohort in totals:
            totals[cohort].add(timeline)
        else:
            totals[cohort] = timeline
