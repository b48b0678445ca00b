"""Scores that a run must reach, or fail its job."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any

import polars as pl
from msgspec import Meta

from funding_bt.config import Strict
from funding_bt.errors import InputError, listing, unknown
from funding_bt.evaluation.calibration import LEVELS
from funding_bt.evaluation.common_targets import POOLED
from funding_bt.evaluation.matrices import SPEC_KEYS
from funding_bt.evaluation.skill import BASELINE


class Threshold(Strict, frozen=True, omit_defaults=True):
    """What `model` must reach on `venue`, or on each venue, at every lead and horizon.

    Both limits are shares of 1. Skill is against the run's baseline.
    """

    model: str
    venue: str | None = None
    min_skill: Annotated[float, Meta(ge=-1, le=1)] | None = None
    max_coverage_error: Annotated[float, Meta(ge=0, lt=1)] | None = None

    def __post_init__(self) -> None:
        if self.min_skill is None and self.max_coverage_error is None:
            raise InputError("Give a threshold its min_skill, its max_coverage_error, or both")


def check_names(
    thresholds: Sequence[Threshold],
    models: Collection[str],
    venues: list[str],
    baseline: str | None = None,
) -> None:
    """Refuse thresholds, or a baseline, that name a model or venue which the run will not have."""
    if baseline is not None and baseline not in models:
        raise InputError(
            f"The baseline {baseline!r} is not among the run's models: {listing(models)}. Choose "
            f"one of them, or add `--model {baseline}` beside the others."
        )
    for each in thresholds:
        if each.model not in models:
            raise unknown("model", each.model, models, " in [[thresholds]]")
        if each.venue not in (None, *venues, *[POOLED] * (len(venues) > 1)):
            raise unknown("venue", str(each.venue), venues, " in [[thresholds]]")
        if each.min_skill is not None and (baseline or BASELINE) not in models:
            raise InputError(f"min_skill is measured against {BASELINE}. Add it to the models.")


def missed(thresholds: Sequence[Threshold], board: pl.DataFrame) -> list[str]:
    """Return a sentence for each miss. A score that is undefined misses its threshold."""
    misses = []
    for each in thresholds:
        venues = [each.venue] if each.venue else board["venue"].unique(maintain_order=True)
        for venue in (name for name in venues if name != POOLED or each.venue):
            rows = board.filter(model=each.model, venue=venue).to_dicts()
            misses += [] if rows else [f"{each.model} has no score on {venue}"]
            for row in rows:
                asked = [f"{key[:-6]} {row[key]:g}h" for key in SPEC_KEYS if row.get(key)]
                place = ", ".join([f"{each.model} on {venue}", *asked])
                misses += (f"{place}: {fault}" for fault in _faults(each, row))
    return [f"Threshold missed: {miss}." for miss in misses]


def _faults(threshold: Threshold, row: dict[str, Any]) -> Iterator[str]:
    def shown(share: float | None) -> str:
        return "undefined" if share is None else f"{share:.1%}"

    least, most = threshold.min_skill, threshold.max_coverage_error
    if least is not None and (row["skill"] is None or row["skill"] < least):
        against = f" against {row['baseline']}" if "baseline" in row else ""
        yield f"skill{against} is {shown(row['skill'])}, and must reach {shown(least)}"
    for level in LEVELS:
        cover = row[f"pit_cover_{level}"]
        if most is not None and (cover is None or abs(cover - level / 100) > most):
            yield f"the {level}% band's PIT cover is {shown(cover)}, over {100 * most:g} points off"
