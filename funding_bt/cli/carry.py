"""`funding-bt carry`."""

from functools import partial
from typing import Any

import click

from funding_bt.cli import options
from funding_bt.cli.output import finish, models_printing_aside, print_table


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
    from funding_bt.report.outlook import carry_view
    from funding_bt.strategy.carry import CAVEAT
    from funding_bt.strategy.carry import carry as run_carry

    with models_printing_aside():
        outlook = run_carry(venue, **options.given(settings))
    print_table(outlook.table, form, partial(carry_view, cost=settings["cost"]))
    click.echo(CAVEAT, err=form in ("json", "csv"))
    finish(outlook.failures)
