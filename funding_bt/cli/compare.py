"""`funding-bt compare`."""

from typing import Any

import click

from funding_bt.cli import options


@click.command()
@options.runs
@options.comparing
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="M",
    help="Test only this one against the baselines. Repeats.",
)
@click.option(
    "--by",
    type=click.Choice(["venue", "symbol"]),
    help="Test pairs and bands on each venue, or on each contract.  [default: venue]",
)
@click.option("--level", type=float, metavar="P", help="The tests' level.  [default: 0.05]")
@click.option("--seed", type=int, metavar="N", help="Of the random draws.  [default: 0]")
@options.form
def compare(runs: tuple[str, ...], form: str, **design: Any) -> None:
    """Say which model is best, and which cannot be told apart from it.

    \b
    Examples:
      funding-bt compare runs/latest
      funding-bt compare runs/latest --baseline ewma --model adaptive --by symbol
    """
    from funding_bt.api.compare import compare as run_comparison

    click.echo(run_comparison(*runs, **design).text(form))
