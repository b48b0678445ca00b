"""`funding-bt report`."""

from typing import Any

import click

import funding_bt
from funding_bt.cli import options


@click.command()
@options.runs
@click.option(
    "--out",
    default="report.html",
    show_default=True,
    metavar="FILE",
    type=options.PATH,
    help="The HTML file to write.",
)
@click.option(
    "--figures", metavar="DIR", type=options.PATH, help="A folder in which to save each figure too."
)
@click.option(
    "--figure-format",
    type=click.Choice(["svg", "png"], case_sensitive=False),
    default="svg",
    show_default=True,
    help="The format of the figures in that folder.",
)
@options.comparing
def report(runs: tuple[str, ...], **choices: Any) -> None:
    """Write the verdict, tables and figures as one HTML page that needs no network.

    Name one or more backtests, or one run of pnl. The page of a run on current data opens with a
    morning view: what failed, what is new, and today's forecasts.

    \b
    Examples:
      funding-bt report runs/latest --out report.html
      funding-bt report runs/latest --figures figures --figure-format png
    """
    click.echo(f"Wrote {funding_bt.write_report(*runs, **options.given(choices))}", err=True)
