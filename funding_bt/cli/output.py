"""Printing results, shared by the commands."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from funding_bt.api.run import Run

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "markdown"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)


def print_leaderboard(
    runs: "list[Run]", form: str, by: str = "venue", metric: str = "skill"
) -> None:
    from funding_bt.api.run import label_runs, leaderboard
    from funding_bt.report.formats import to_csv, to_json
    from funding_bt.report.leaderboard import markdown_table, terminal_table

    board = leaderboard(*runs, by=by, metric=metric)
    if form in ("json", "csv"):
        click.echo(to_json(board) if form == "json" else to_csv(board))
        return
    skips = {
        f"{model} ({label})" if "run" in board.columns else model: reasons
        for label, run in label_runs(runs).items()
        for model, reasons in run.skips().items()
    }
    click.echo((terminal_table if form == "table" else markdown_table)(board, skips))
