"""Printing results, shared by the commands."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import polars as pl

    View = Callable[[pl.DataFrame], tuple[pl.DataFrame, list[str]]]

PARTLY_FAILED, THRESHOLD_MISSED = 3, 4
_BAR = 30


def progress_bar() -> Callable[[int, int], None] | None:
    """A bar on stderr that clears itself when full, or None if that is no terminal."""

    def draw(done: int, total: int) -> None:
        bar = "#" * (_BAR * done // max(total, 1))
        line = f"[{bar:<{_BAR}}] {done:,} of {total:,} contracts" if done < total else ""
        click.echo(f"\r\033[K{line}", err=True, nl=False)

    return draw if sys.stderr.isatty() else None


def models_printing_aside() -> AbstractContextManager[Any]:
    """What a user's model prints must not end up in the results."""
    return redirect_stdout(sys.stderr)


def finish(failures: Sequence[str], missed: Sequence[str] = ()) -> None:
    if failures or missed:
        sys.exit(THRESHOLD_MISSED if missed else PARTLY_FAILED)


def print_table(table: "pl.DataFrame", form: str, view: "View | None" = None) -> None:
    """`view` gives what people see instead: another table, and lines to go under it."""
    from funding_bt.report.tables import render

    notes: list[str] = []
    if view is not None and form in ("table", "markdown"):
        table, notes = view(table)
    click.echo("\n".join([render(table, form), *[""] * bool(notes), *notes]))


def print_leaderboard(
    runs: Sequence[Any],
    form: str,
    by: str = "venue",
    metric: str = "skill",
    against: str | None = None,
) -> None:
    from funding_bt.api.leaderboard import rank_field
    from funding_bt.evaluation.run_set import open_runs
    from funding_bt.report.leaderboard import markdown_table, terminal_table
    from funding_bt.report.moves import moves_view

    field = open_runs(runs)
    board = rank_field(field, by, metric, against)
    if form in ("json", "csv") or against:
        print_table(board, form, moves_view)
    else:
        click.echo((terminal_table if form == "table" else markdown_table)(board, field.skips()))
