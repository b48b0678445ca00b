"""`funding-bt leaderboard`."""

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
    help="Any of venue, symbol, year, quarter, month (or period), week and day, with commas.",
)
@click.option(
    "--metric",
    default="skill",
    show_default=True,
    metavar="NAME",
    help="Rank by skill, skill_rmse, crps, rmse or mae.",
)
@click.option(
    "--against",
    metavar="RUN",
    type=options.PATH,
    help="Show the moves in rank and score since this run.",
)
@options.form
def leaderboard(
    runs: tuple[str, ...], by: tuple[str, ...], metric: str, against: str | None, form: str
) -> None:
    """Rank the models of one or more runs on common targets.

    A CSV or Parquet table of forecasts made elsewhere can be given beside a run.

    \b
    Examples:
      funding-bt leaderboard runs/latest --by venue,symbol
      funding-bt leaderboard runs/latest --against runs/previous
      funding-bt leaderboard runs/latest my-forecasts.csv --metric rmse
    """
    options.given({"--against": against})
    click.echo(
        funding_bt.format_leaderboard(
            *runs, form=form, by=",".join(by), metric=metric, against=against
        )
    )
