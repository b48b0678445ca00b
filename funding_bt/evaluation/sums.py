"""Score sums for each contract, kept apart by which entrants forecast each target.

So one pass serves whichever entrants turn out to be ranked, and it can run beside the models.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.compiling import compiled
from funding_bt.distributions.families import Scores
from funding_bt.evaluation.calibration import LEVELS, TAILS, interval_cover, pit_share
from funding_bt.evaluation.matrices import ModelKey, ScoreMatrix
from funding_bt.runs.table import TaskKey
from funding_bt.times import DAY, HOUR

BASELINE = "last"
LEAST_SHARE_TO_RANK = 0.8

PERIODS = {
    "year": "%Y", "quarter": "%Y-Q%q", "month": "%Y-%m", "period": "%Y-%m", "week": "%G-W%V",
    "day": "%Y-%m-%d",
}  # fmt: skip
COVERS = [f"{kind}_{level}" for kind in ("cover", "pit_cover") for level in LEVELS]
CONTRACT = ["venue", "symbol"]
SPEC_KEYS = ["lead_hours", "horizon_hours"]
MODEL_KEY = list(ModelKey._fields)

_TOTALS = [
    "squared", "absolute", "crps", "log_score", "base_crps", "base_squared", *COVERS,
    "with_law", "with_log_score", "with_base", "n_disjoint", "n",
]  # fmt: skip
_COUNTS = _TOTALS[-5:]
_EDGES = ["first", "last"]


class ScoreSums(NamedTuple):
    """`sums[entrant, cell]` holds `_TOTALS`, then `_EDGES`.

    A cell is the targets of one period that the same entrants forecast.
    """

    task_key: TaskKey
    model_keys: list[ModelKey]
    has_density: list[bool]
    sums: Floats


def sum_scores(matrix: ScoreMatrix, periods: tuple[str, ...] = ()) -> ScoreSums:
    present, days = matrix.present, matrix.target // DAY
    cell = np.zeros(len(days), np.int64)
    if periods:
        cell = _period_numbers(periods, int(days[0]), int(days[-1]))[days - days[0]]
    for own in present[~present.all(axis=1)]:
        cell = np.unique(2 * cell + own, return_inverse=True)[1]
    is_base = np.array([model_key.model == BASELINE for model_key in matrix.blocks])
    base = np.fmax.reduce(np.abs(matrix.error[is_base]), initial=np.nan)
    horizon = round(matrix.task_key.horizon_hours * HOUR)
    sums = _add_up(
        cell, int(cell.max()) + 1, matrix.target, horizon, matrix.error, matrix.scores, base
    )
    return ScoreSums(matrix.task_key, list(matrix.blocks), matrix.has_density, sums)


@lru_cache
def _period_numbers(periods: tuple[str, ...], first: int, last: int) -> Ints:
    days = pl.int_range(first, last + 1, dtype=pl.Int32).cast(pl.Date)
    names = pl.concat_str(days.dt.strftime(PERIODS[key]) for key in periods)
    return pl.select(names.rle_id().cast(pl.Int64)).to_series().to_numpy()


@compiled
def _add_up(
    cell: Ints, cells: int, target: Ints, horizon: int, error: Floats, scores: Scores, base: Floats
) -> Floats:
    sums, free_from = np.zeros((len(error), cells, 19)), np.zeros((len(error), cells), np.int64)
    for e in range(len(error)):
        for t in range(len(cell)):
            if np.isnan(error[e, t]):
                continue
            c, low, high = np.uint64(cell[t]), scores.pit_low[e, t], scores.pit_high[e, t]
            sums[e, c, 0] += error[e, t] * error[e, t]
            sums[e, c, 1] += abs(error[e, t])
            sums[e, c, 2] += scores.crps[e, t]
            if not np.isnan(scores.log_score[e, t]):
                sums[e, c, 3] += scores.log_score[e, t]
                sums[e, c, 13] += 1
            if not np.isnan(base[t]):
                sums[e, c, 4] += base[t]
                sums[e, c, 5] += base[t] * base[t]
                sums[e, c, 14] += 1
            if not np.isnan(low):
                for k in range(3):
                    sums[e, c, 6 + k] += interval_cover(low, high, TAILS[k])
                    sums[e, c, 9 + k] += pit_share(low, high, TAILS[k], 1 - TAILS[k])
                sums[e, c, 12] += 1
            if target[t] >= free_from[e, c]:
                sums[e, c, 15] += 1
                free_from[e, c] = target[t] + horizon
            if not sums[e, c, 16]:
                sums[e, c, 17] = target[t]
            sums[e, c, 16] += 1
            sums[e, c, 18] = target[t]
    return sums


def with_ranks(counts: pl.DataFrame, group: Sequence[str]) -> pl.DataFrame:
    """From rows with an `n`: each entrant's `forecasts` in each group, and whether it is `ranked`.

    One with under 80% of the fullest one's is not, so that it cannot shrink the others' sample.
    """
    fullest = pl.max("forecasts").over(group)
    return (
        counts.group_by(*group, *MODEL_KEY, maintain_order=True)
        .agg(forecasts=pl.sum("n"))
        .with_columns(ranked=pl.col("forecasts") >= LEAST_SHARE_TO_RANK * fullest)
    )


def contract_sums(tallies: Sequence[ScoreSums], group: list[str]) -> pl.DataFrame:
    """A row for each group, contract and entrant, with its `ranked` flag.

    The sums are over the targets that all ranked entrants of the group share. An entrant that
    shares no target is unranked too, and is summed over its own.
    """
    day = (pl.col("first") // DAY).cast(pl.Int32).cast(pl.Date)
    periods = {key: day.dt.strftime(PERIODS[key]) for key in group if key in PERIODS}
    rows = _as_table(tallies).with_columns(**periods)
    model_keys = with_ranks(rows, group).with_columns(field=pl.sum("ranked").over(group))
    keys = list(dict.fromkeys([*group, *CONTRACT, *MODEL_KEY]))
    shares_some = pl.col("common").any().over(*group, *MODEL_KEY)
    return (
        rows.join(model_keys, on=[*group, *MODEL_KEY], maintain_order="left")
        .with_columns(common=pl.sum("ranked").over("cell") == pl.col("field"))
        .filter(pl.col("common") | ~shares_some)
        .group_by(keys)
        .agg(
            pl.sum(*_TOTALS),
            pl.first("forecasts", "has_density"),
            ranked=(pl.col("ranked") & pl.col("common")).all(),
            hours_spanned=(pl.max("last") - pl.min("first")) // HOUR,
        )
        .sort(keys)
    )


def _as_table(tallies: Sequence[ScoreSums]) -> pl.DataFrame:
    """A row for each entrant in each cell where it is present."""
    labels = pl.DataFrame(
        [
            (*each.task_key, *model_key, dense)
            for each in tallies
            for model_key, dense in zip(each.model_keys, each.has_density, strict=True)
        ],
        schema=[*TaskKey._fields, *MODEL_KEY, "has_density"],
        orient="row",
    )
    owners, cells, values, first = [], [], [], np.zeros(2, np.int64)
    for each in tallies:
        filled: Bools = each.sums[..., _TOTALS.index("n")] > 0
        owner, cell = np.nonzero(filled)
        owners.append(first[0] + owner)
        cells.append(first[1] + cell)
        values.append(each.sums[filled])
        first += filled.shape
    numbers = pl.DataFrame(np.concatenate(values), schema=[*_TOTALS, *_EDGES], orient="row")
    return (
        labels[np.concatenate(owners)]
        .hstack(numbers.with_columns(pl.col(*_COUNTS, *_EDGES).cast(pl.Int64)))
        .with_columns(cell=np.concatenate(cells))
    )
