"""`funding-bt fetch`."""

from typing import Any

import click

from funding_bt.cli import options
from funding_bt.cli.output import finish, print_table


@click.command()
@options.contracts
@options.dates
@options.network
@options.store
@options.form
def fetch(venue: tuple[str, ...], form: str, **settings: Any) -> None:
    """Download what the store lacks.

    By default that is BTC, ETH and SOL for the last 60 days. Binance's archive may not be used
    commercially.

    \b
    Examples:
      funding-bt fetch --venue gate --venue hyperliquid
      funding-bt fetch --venue binance --symbol btc --start 2021-01-01 --archive
    """
    from funding_bt.data.fetching import fetch as run_fetch

    transfer = run_fetch(venue, **options.given(settings))
    print_table(transfer.table, form)
    finish(transfer.failures)
