"""`funding-bt leaderboard`."""

import click

from funding_bt.cli import options
from funding_bt.cli.output import print_leaderboard


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "--by",
    multiple=True,
    default=["venue"],
    show_default=True,
    metavar="KEYS",
    help="Any of venue, symbol, year, quarter, month (or period), week and day, with commas.",
)
@click.option(
    "--metric",
    default="skill",
    show_default=True,
    metavar="NAME",
    help="Rank by skill, skill_rmse, crps, rmse or mae.",
)
@options.form
def leaderboard(runs: tuple[str, ...], by: tuple[str, ...], metric: str, form: str) -> None:
    """Rank the models of one or more runs on common targets.

    \b
    Examples:
      funding-bt leaderboard runs/latest --by venue,symbol
      funding-bt leaderboard short-window long-window --metric rmse
    """
    from funding_bt.api.run import open_run

    print_leaderboard([open_run(run) for run in runs], form, ",".join(by), metric)
