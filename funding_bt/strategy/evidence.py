"""Whether books are ahead of the baseline by more than chance, and meet their thresholds."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from funding_bt.arrays import Floats
from funding_bt.errors import unknown
from funding_bt.evaluation.significance import best_of_many, block_days, diebold_mariano, holm
from funding_bt.strategy.settings import BASELINE, ORACLE, BookThreshold

_POLICY = ("top", "cost_bp")
_SEED = 0
_LIMITS = {
    "min_net": "net", "min_ahead": "ahead", "min_sharpe": "sharpe", "max_drawdown": "max_drawdown",
}  # fmt: skip


def with_evidence(table: pl.DataFrame, returns: Floats, horizon_steps: float) -> pl.DataFrame:
    """Rank the books within each policy, and test each against the baseline's of that policy.

    `returns` has a row for each book. `p` is Diebold and Mariano's, with Holm's correction for the
    number of books. `reality_check_p` is White's, that none is ahead. The oracle is never tested.
    """
    model = pl.col("model")
    table = table.with_row_index("row").with_columns(
        baseline=pl.col("row").filter(model == BASELINE).first().over(_POLICY)
    )
    tested = table.filter(~model.is_in([BASELINE, ORACLE]))
    rows, baselines = tested["row"].to_numpy(), tested["baseline"].to_numpy()
    steps, overlap = returns.shape[1], math.ceil(horizon_steps)
    p, overall = np.full(len(table), np.nan), None
    if len(rows) and (block := block_days(steps, 24 * overlap)):
        ones = np.ones(steps, np.int64)
        tests = (
            diebold_mariano(-returns[row], -returns[baseline], ones, overlap)
            for row, baseline in zip(rows, baselines, strict=True)
        )
        p[rows] = np.array(holm([test.p for test in tests]), float)
        behind = (returns[baselines] - returns[rows]).T
        overall = best_of_many(np.zeros(steps), behind, block, _SEED)

    ranked = pl.when(model != ORACLE).then(pl.col("net").round(12))
    return (
        table.with_columns(
            rank=ranked.rank("min", descending=True).over(_POLICY).cast(pl.Int64),
            ahead=pl.col("net") - pl.col("net").gather("baseline"),
            p=pl.Series(p, nan_to_null=True),
            reality_check_p=pl.lit(overall, pl.Float64),
        )
        .sort(*_POLICY, "rank", nulls_last=True, maintain_order=True)
        .drop("row", "baseline")
    )


def check_names(thresholds: Sequence[BookThreshold], models: Collection[str]) -> None:
    """Refuse a threshold on a model that is not in the run."""
    for each in (each for each in thresholds if each.model not in models):
        raise unknown("model", each.model, models, " in [[pnl.thresholds]]")


def missed(thresholds: Sequence[BookThreshold], table: pl.DataFrame) -> list[str]:
    """Return a sentence for each miss. A figure that is undefined misses its threshold."""
    misses = []
    for threshold in thresholds:
        rows = table.filter(model=threshold.model).to_dicts()
        misses += [] if rows else [f"{threshold.model} has no book"]
        for row in rows:
            book = f"{row['model']}, top {row['top']}, {row['cost_bp']:g} bp"
            misses += (f"{book}: {fault}" for fault in _faults(threshold, row))
    return [f"Threshold missed: {miss}." for miss in misses]


def _faults(threshold: BookThreshold, row: Mapping[str, Any]) -> Iterator[str]:
    for key, column in _LIMITS.items():
        if (limit := getattr(threshold, key)) is None:
            continue
        value, form = row[column], ".2f" if column == "sharpe" else ".2%"
        side, sign = ("least", 1) if key.startswith("min") else ("most", -1)
        if value is None or sign * value < sign * limit:
            shown = "undefined" if value is None else format(value, form)
            yield f"{column} is {shown}, and must be at {side} {limit:{form}}"
