"""`funding-bt forecast`."""

from typing import Any

import click

import funding_bt
from funding_bt.cli import options
from funding_bt.cli.output import finish, models_printing_aside


@click.command()
@options.contracts
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="M",
    help="The model that forecasts. Repeats.  [default: adaptive]",
    shell_complete=options.complete_models,
)
@options.horizons
@options.live
@options.form
def forecast(venue: tuple[str, ...], form: str, **settings: Any) -> None:
    """Forecast the next settlement, or a horizon.

    The status is 3 if any data is over two intervals old.

    \b
    Examples:
      funding-bt forecast --venue gate --fetch
      funding-bt forecast --venue hyperliquid --symbol btc --horizon 24h --format json
    """

    with models_printing_aside():
        outlook = funding_bt.forecast(venue, **options.given(settings))
    click.echo(outlook.text(form))
    finish(outlook.failures)
