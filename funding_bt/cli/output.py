"""Printing results, shared by the commands."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import polars as pl

    from funding_bt.api.run import Run

    View = Callable[[pl.DataFrame], tuple[pl.DataFrame, list[str]]]

PARTLY_FAILED = 3
_BAR = 30


def progress_bar() -> Callable[[int, int], None] | None:
    """A bar on stderr that clears itself when full, or None if that is no terminal."""

    def draw(done: int, total: int) -> None:
        bar = "#" * (_BAR * done // max(total, 1))
        line = f"[{bar:<{_BAR}}] {done:,} of {total:,} contracts" if done < total else ""
        click.echo(f"\r\033[K{line}", err=True, nl=False)

    return draw if sys.stderr.isatty() else None


def finish(failures: list[str]) -> None:
    if failures:
        sys.exit(PARTLY_FAILED)


def print_table(table: "pl.DataFrame", form: str, view: "View | None" = None) -> None:
    """`view` gives what people see instead: another table, and lines to go under it."""
    from funding_bt.report.tables import render

    notes: list[str] = []
    if view is not None and form in ("table", "markdown"):
        table, notes = view(table)
    click.echo("\n".join([render(table, form), *[""] * bool(notes), *notes]))


def print_leaderboard(
    runs: "list[Run]", form: str, by: str = "venue", metric: str = "skill"
) -> None:
    from funding_bt.api.run import label_runs, leaderboard
    from funding_bt.report.leaderboard import markdown_table, terminal_table

    board = leaderboard(*runs, by=by, metric=metric)
    if form in ("json", "csv"):
        print_table(board, form)
        return
    skips = {
        f"{model} ({label})" if "run" in board.columns else model: reasons
        for label, run in label_runs(runs).items()
        for model, reasons in run.skips().items()
    }
    click.echo((terminal_table if form == "table" else markdown_table)(board, skips))
