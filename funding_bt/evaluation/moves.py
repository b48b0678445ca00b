"""How a leaderboard has moved since an earlier one."""

from dataclasses import replace
from typing import Any

import polars as pl

from funding_bt.arguments import Names
from funding_bt.errors import InputError
from funding_bt.evaluation.leaderboard import GROUP_KEYS, leaderboard, parse_grouping, parse_metric
from funding_bt.evaluation.matrices import SPEC_KEYS
from funding_bt.evaluation.run_set import RunSet, open_runs

MOVING = ["rank", "n", "skill", "crps_bp", "rmse_bp", "pit_cover_95"]


def leaderboard_with_moves(
    runs: RunSet, earlier_run: Any, by: Names, metric: str, baseline: str | None
) -> pl.DataFrame:
    """Return the leaderboard of `runs`, with its moves since `earlier_run` unless that is None.

    Both are scored on the same contracts and against the same baseline.
    """
    if earlier_run is None:
        return runs.leaderboard(by, metric, baseline)
    earlier = replace(open_runs([earlier_run]), contracts=runs.contracts)
    board = runs.leaderboard(by, metric, baseline)
    baselines = dict.fromkeys(earlier.runs, baseline or next(iter(runs.baselines.values())))
    keys = parse_grouping(by)
    if (sums := earlier.score_sums(keys)).is_empty():
        raise InputError("The run given to --against has none of those contracts.")
    return with_moves(board, leaderboard(sums, keys, parse_metric(metric), baselines))


def with_moves(board: pl.DataFrame, earlier: pl.DataFrame) -> pl.DataFrame:
    """Add each row's change since `earlier`, and then the rows that only `earlier` has."""
    asked = [key for key in SPEC_KEYS if key in board.columns or key in earlier.columns]
    board, earlier = (
        table.with_columns(pl.lit(None, pl.Float64).alias(k) for k in asked if k not in table)
        for table in (board, earlier)
    )
    group = [key for key in board.columns if key in (*GROUP_KEYS, *asked, "simulated")]
    before = earlier.select(*group, "model", *(pl.col(k).alias(f"previous_{k}") for k in MOVING))
    both = board.join(
        before,
        on=[*group, "model"],
        how="full",
        coalesce=True,
        nulls_equal=True,
        maintain_order="left_right",
    )
    changes = {f"{key}_change": pl.col(key) - pl.col(f"previous_{key}") for key in MOVING}
    return (
        both.with_columns(**changes)
        .with_row_index("place")
        .sort(pl.min("place").over(group), "place")
        .drop("place")
    )
