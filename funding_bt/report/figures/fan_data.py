"""The numbers behind a fan: one task's outcomes and forecasts, thinned if they are too many."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.distributions.families import QUANTILES
from funding_bt.evaluation.matrices import ModelKey, ScoreMatrix
from funding_bt.report.figures.charts import extremes
from funding_bt.runs.table import TaskKey
from funding_bt.times import DAY, HOUR

BANDS = ("q025", "q10", "q90", "q975")
BP = 1e4

_LONGEST_INTERVAL = 8 * HOUR
_AROUND_A_MISS = np.arange(-3, 4)


@dataclass(frozen=True)
class Fan:
    """Some of a task's `total` targets, with their outcomes and each model's forecasts, in bp.

    A model's columns are `mean`, the `BANDS` if it has any, and `segment`, which goes up by one
    after each gap. They are NaN where it made no forecast.
    """

    task_key: TaskKey
    total: int
    places: Ints  # in the score matrix
    target: Ints
    actual: Floats
    forecasts: dict[ModelKey, dict[str, Floats]]

    def has_bands(self, model_key: ModelKey) -> bool:
        """Say whether a model gives intervals, and not just a point."""
        return BANDS[0] in self.forecasts[model_key]

    @property
    def thinning(self) -> str:
        """A sentence that says how the fan was thinned, or nothing if it is whole."""
        if len(self.target) == self.total:
            return ""
        return (
            f"Thinned to {len(self.target):,} of {self.total:,} targets, keeping the highs, the "
            "lows and the worst misses, so more fall outside the bands than in the whole run."
        )


def cut_fan(
    matrix: ScoreMatrix,
    model_keys: Sequence[ModelKey],
    most: int,
    *,
    misses: Ints | None = None,
    within: Bools | None = None,
) -> Fan:
    """Return the fan of some of a matrix's models, on at most `most` of its targets.

    `misses` are the places of targets that must be kept. `within` limits it to some targets.
    """
    rows = [list(matrix.blocks).index(model_key) for model_key in model_keys]
    present = matrix.present[rows]
    candidates = np.flatnonzero(present.any(axis=0) & (True if within is None else within))
    kept = candidates
    if len(candidates) > most:
        misses = worst_misses(matrix, 5, within)[rows] if misses is None else misses
        kept = _thinned(candidates, matrix.actual, np.unique(misses[misses >= 0]), most)
    forecasts = {
        model_key: _forecast_columns(matrix, model_key, row, kept, made)
        for model_key, row, made in zip(model_keys, rows, present, strict=True)
        if made[kept].any()
    }
    target, actual = matrix.target[kept], BP * matrix.actual[kept]
    return Fan(matrix.task_key, len(candidates), kept, target, actual, forecasts)


def worst_misses(matrix: ScoreMatrix, count: int, within: Bools | None = None) -> Ints:
    """Find each model's `count` largest errors, as places in the matrix, or -1 for too few.

    They are at least a day or a horizon apart, so that one event is not listed many times.
    """
    errors = np.abs(matrix.mean - matrix.actual)
    errors[~(errors > 0) | (False if within is None else ~within)] = 0
    apart = max(DAY, round(matrix.task_key.horizon_hours * HOUR))
    places = np.full((len(errors), count), -1)
    for rank in range(count):
        worst = errors.argmax(axis=1)
        starts = np.searchsorted(matrix.target, matrix.target[worst] - apart, "right")
        stops = np.searchsorted(matrix.target, matrix.target[worst] + apart)
        for row, place in enumerate(worst):
            places[row, rank] = place if errors[row, place] else -1
            errors[row, starts[row] : stops[row]] = 0
    return places


def _thinned(candidates: Ints, actual: Floats, misses: Ints, most: int) -> Ints:
    """Keep the misses, their neighbours if there is room, the latest targets, and the extremes."""
    around = np.unique(misses[:, None] + _AROUND_A_MISS)
    near = np.intersect1d(around if len(around) <= most // 3 else misses, candidates)
    kept = np.union1d(near, candidates[-max(most // 12, 1) :])
    return np.union1d(kept, candidates[extremes(actual[candidates], most - len(kept))])


def _forecast_columns(
    matrix: ScoreMatrix, model_key: ModelKey, row: int, kept: Ints, made: Bools
) -> dict[str, Floats]:
    columns = {name: np.full(len(kept), np.nan) for name in ("segment", *BANDS)}
    shown = np.flatnonzero(made[kept])
    times = matrix.target[kept[shown]]
    columns["segment"][shown] = np.searchsorted(_after_gaps(matrix.target[made]), times, "right")
    for block in matrix.blocks[model_key]:
        places = np.searchsorted(block.target, times).clip(max=len(block) - 1)
        if not (found := block.target[places] == times).any():
            continue
        distribution, g = block.distribution.take(places[found]), block.g.take(places[found])
        for name in BANDS:
            columns[name][shown[found]] = BP * distribution.quantile(g, QUANTILES[name])
    defined = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    return {"mean": BP * matrix.mean[row, kept], **defined}


def _after_gaps(times: Ints) -> Ints:
    """Return the times that follow a gap.

    A gap is a step longer than both of its neighbours, or than any interval and the usual step. So
    a change of interval is not one.
    """
    if len(steps := np.diff(times)) < 2:
        return times[:0]
    beside = np.maximum(np.append(steps[1:], 0), np.append(0, steps[:-1]))
    usual = max(_LONGEST_INTERVAL, float(np.median(steps)))
    return times[1 + np.flatnonzero(steps > 1.5 * np.minimum(beside, usual))]
