"""`funding-bt compare`."""

from typing import Any

import click

import funding_bt
from funding_bt.cli import options


@click.command()
@options.runs
@options.comparing
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="M",
    help="Test only this model against the baselines. Repeats.",
)
@click.option(
    "--by",
    type=click.Choice(["venue", "symbol"]),
    help="Test pairs and bands on each venue, or on each contract.  [default: venue]",
)
@click.option(
    "--level", type=float, metavar="P", help="The tests' level of significance.  [default: 0.05]"
)
@click.option(
    "--seed", type=int, metavar="N", help="The seed of the tests' random draws.  [default: 0]"
)
@options.form
def compare(runs: tuple[str, ...], form: str, **design: Any) -> None:
    """Say which model is best, and which cannot be told apart from it.

    \b
    Examples:
      funding-bt compare runs/latest
      funding-bt compare runs/latest --baseline ewma --model adaptive --by symbol
    """
    click.echo(funding_bt.compare(*runs, **design).text(form))
