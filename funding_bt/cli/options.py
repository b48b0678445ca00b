"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were set. An empty value is an error, not a wish for the default."""
    for name, value in options.items():
        if value == "" or (isinstance(value, tuple) and "" in value):
            raise click.UsageError(f"The value for {name} is empty. Is a variable unset?")
    return {name: value for name, value in options.items() if value}


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _roles(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as ROLE=NAME, as in --column rate=Paid.")
    return {role.strip().lower(): name for role, _, name in (p.partition("=") for p in pairs)}


contracts = _together(
    click.option(
        "--venue",
        multiple=True,
        metavar="V",
        help="aster, binance, bybit, gate, hyperliquid or okx. Repeats.",
    ),
    click.option(
        "--symbol", "symbols", multiple=True, metavar="S", help="btc, BTCUSDT or the like. Repeats."
    ),
)
dates = _together(
    click.option("--start", metavar="T", help="Only from this UTC date or time on."),
    click.option("--end", metavar="T", help="Only before this UTC date or time."),
)
reading = _together(
    click.option("--timezone", metavar="ZONE", help="The zone of times without one, as in UTC+3."),
    click.option(
        "--unit",
        type=click.Choice(["fraction", "percent", "bp"]),
        help="The unit of rates that state none.  [default: fraction]",
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_roles,
        metavar="ROLE=NAME",
        help="Name the column for time, rate, premium, symbol, venue, hours or close_time.",
    ),
)
network = _together(
    click.option("--all", "all_symbols", is_flag=True, help="Every contract."),
    click.option("--archive", is_flag=True, help="Also fetch Binance's and Gate's bulk archives."),
    click.option("--base-url", metavar="URL", help="Fetch from here instead of the venue's hosts."),
)
horizons = click.option(
    "--horizon",
    "horizons",
    multiple=True,
    metavar="SPAN",
    help="Forecast the sum of the rates over this long, 8h to 30d. Repeats.",
)
window = click.option("--window", metavar="SPAN", help="The rolling window.  [default: 168h]")
store = click.option(
    "--store", metavar="DIR", help="The store.  [default: $FUNDING_BT_STORE, or your data folder]"
)
form = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "markdown"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)
source = _together(
    click.option("--data", multiple=True, metavar="PATH", help="Use this file or folder. Repeats."),
    reading,
    store,
    click.option("--fetch", is_flag=True, help="First download what the store lacks."),
    network,
    click.option("--sample", is_flag=True, help="Use the built-in simulated market."),
    click.option(
        "--rules", metavar="FILE", help="A TOML file of your own caps, interest and so on."
    ),
)
live = _together(
    click.option("--at", metavar="T", help="Use only what was known at this UTC time."),
    window,
    source,
)
