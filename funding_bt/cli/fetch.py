"""The `funding-bt fetch` command."""

from typing import Any

import click

import funding_bt
from funding_bt.cli import options
from funding_bt.cli.output import finish, print_table


@click.command()
@options.contracts
@options.dates
@options.network
@click.option(
    "--prices",
    is_flag=True,
    help="Also fetch the hourly closes of each perpetual and of its index, for `pnl`.",
)
@options.store
@options.form
def fetch(venue: tuple[str, ...], form: str, **settings: Any) -> None:
    """Download rates, premiums and prices from the venues.

    It asks only for what the store lacks: by default, of BTC, ETH and SOL over the last 60 days.
    Binance's archive may not be used commercially.

    \b
    Examples:
      funding-bt fetch --venue gate --venue hyperliquid
      funding-bt fetch --venue bybit --all --prices --start -180d
      funding-bt fetch --venue binance --symbol btc --start 2021-01-01 --archive
    """
    transfer = funding_bt.fetch(venue, **options.given(settings))
    print_table(transfer.table, form)
    finish(transfer.failures)
