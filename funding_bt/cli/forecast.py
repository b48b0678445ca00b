"""`funding-bt forecast`."""

from typing import Any

import click

from funding_bt.cli import options
from funding_bt.cli.output import finish, models_printing_aside, print_table


@click.command()
@options.contracts
@click.option("--model", "models", multiple=True, metavar="M", help="Repeats.  [default: adaptive]")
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
    from funding_bt.api.forecast import forecast as run_forecast
    from funding_bt.report.outlook import forecast_view

    with models_printing_aside():
        outlook = run_forecast(venue, **options.given(settings))
    print_table(outlook.table, form, forecast_view)
    finish(outlook.failures)
