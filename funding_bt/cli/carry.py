"""`funding-bt carry`."""

from typing import Any

import click

import funding_bt
from funding_bt.cli import options
from funding_bt.cli.output import finish, models_printing_aside


@click.command()
@options.contracts
@click.option("--horizon", metavar="SPAN", help="How long it is held, 8h to 30d.  [default: 7d]")
@click.option("--cost", default="33.01bp", show_default=True, help="A round trip, in bp or %.")
@click.option("--model", metavar="M", help="A model that gives a law.  [default: adaptive]")
@options.live
@options.form
def carry(venue: tuple[str, ...], form: str, **settings: Any) -> None:
    """Rank contracts, and pairs across venues, by expected funding.

    This is not a profit estimate.

    \b
    Example:
      funding-bt carry --venue binance --venue hyperliquid --fetch --horizon 7d --cost 20bp
    """

    with models_printing_aside():
        outlook = funding_bt.carry(venue, **options.given(settings))
    click.echo(outlook.text(form))
    from funding_bt.strategy.carry import CAVEAT

    click.echo(CAVEAT, err=form in ("json", "csv"))
    finish(outlook.failures)
