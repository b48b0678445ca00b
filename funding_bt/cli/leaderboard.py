"""`funding-bt leaderboard`."""

from typing import Any

import click

import funding_bt
from funding_bt.cli import options


@click.command()
@options.runs
@click.option(
    "--by",
    multiple=True,
    default=["venue"],
    show_default=True,
    metavar="KEYS",
    help="Group by any of venue, symbol, year, quarter, month (or period), week, day, regime "
    "(flat, calm or wild at the origin) and size (of the forecast), with commas.",
)
@click.option(
    "--metric",
    default="skill",
    show_default=True,
    metavar="NAME",
    help="Rank by skill, skill_rmse, crps, rmse or mae.",
)
@click.option(
    "--baseline",
    metavar="M",
    help="The model to measure skill against.  [default: the run's own, usually last]",
)
@click.option(
    "--symbol",
    "symbols",
    multiple=True,
    metavar="S",
    help="Score only this contract, such as btc or BTCUSDT. Repeats.",
)
@click.option(
    "--against",
    metavar="RUN",
    type=options.PATH,
    help="Show the moves in rank and score since this run.",
)
@options.form
def leaderboard(runs: tuple[str, ...], form: str, **choices: Any) -> None:
    """Rank the models of one or more runs on common targets.

    A CSV or Parquet table of forecasts made elsewhere can be given beside a run.

    \b
    Examples:
      funding-bt leaderboard runs/latest --by venue,symbol
      funding-bt leaderboard runs/latest --by size --symbol btc --baseline ewma
      funding-bt leaderboard runs/latest --against runs/previous
      funding-bt leaderboard runs/latest my-forecasts.csv --metric rmse
    """
    click.echo(funding_bt.format_leaderboard(*runs, form=form, **options.given(choices)))
