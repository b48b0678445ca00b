"""`leaderboard`: ranking the models of runs, and how they have moved since an earlier one."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from funding_bt.api.boundary import public
from funding_bt.api.run import Run
from funding_bt.arguments import PathLike
from funding_bt.evaluation.leaderboard import with_moves
from funding_bt.evaluation.run_set import RunSet, open_runs
from funding_bt.report.leaderboard import markdown_table, terminal_table
from funding_bt.report.moves import moves_view
from funding_bt.report.tables import render


@public
def leaderboard(
    *runs: Any,
    by: str | Sequence[str] = "venue",
    metric: str = "skill",
    against: Run | PathLike | None = None,
) -> pl.DataFrame:
    """Score and rank the models of one or more runs on the targets that they share.

    Each of `runs` is a `Run`, its path, or a file or frame of forecasts that were made elsewhere.
    `by` takes venue, symbol, year, quarter, month (or period), week and day. `metric` is skill,
    skill_rmse, crps, rmse or mae. Several runs add a `run` column. `against` adds the changes
    since that run's own leaderboard.
    """
    return rank_field(open_runs(runs), by, metric, against)


def rank_field(
    field: RunSet, by: str | Sequence[str], metric: str, against: Run | PathLike | None
) -> pl.DataFrame:
    earlier = None if against is None else open_runs([against]).leaderboard(by, metric)
    board = field.leaderboard(by, metric)
    return board if earlier is None else with_moves(board, earlier)


@public
def format_leaderboard(
    *runs: Any,
    form: str = "table",
    by: str | Sequence[str] = "venue",
    metric: str = "skill",
    against: Run | PathLike | None = None,
) -> str:
    """Return the leaderboard as the command prints it."""
    run_set = open_runs(runs)
    board = rank_field(run_set, by, metric, against)
    if form in ("json", "csv"):
        return render(board, form)
    if against:
        table, notes = moves_view(board)
        return "\n".join([render(table, form), "", *notes])
    return (terminal_table if form == "table" else markdown_table)(board, run_set.skips())
