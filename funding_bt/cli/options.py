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


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _roles(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as ROLE=NAME, as in --column rate=Paid.")
    return {role.strip().lower(): name for role, _, name in (p.partition("=") for p in pairs)}


def _complete_shipped(folder: str) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    def complete(_: click.Context, __: click.Parameter, start: str) -> list[Any]:
        from funding_bt.config import shipped

        return [name for name in shipped(folder) if name.startswith(start)]

    return complete


def complete_scenarios(context: click.Context, option: click.Parameter, start: str) -> list[Any]:
    return _complete_shipped("scenarios")(context, option, start) or _files(start)


def complete_models(_: click.Context, __: click.Parameter, start: str) -> list[Any]:
    from funding_bt.models.custom.sources import installed
    from funding_bt.models.registry import MODELS

    return [name for name in (*MODELS, *installed()) if name.startswith(start)] or _files(start)


def _files(start: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(start, type="file")]


PATH = click.Path(readable=False)  # only so that shells complete it

runs = click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=PATH)
contracts = together(
    click.option(
        "--venue",
        multiple=True,
        metavar="V",
        help="aster, binance, bybit, gate, hyperliquid or okx. Repeats.",
        shell_complete=_complete_shipped("venues"),
    ),
    click.option(
        "--symbol", "symbols", multiple=True, metavar="S", help="btc, BTCUSDT or the like. Repeats."
    ),
)
dates = together(
    click.option("--start", metavar="T", help="Only from this UTC date or time on, or from -90d."),
    click.option("--end", metavar="T", help="Only before this UTC date or time."),
)
reading = together(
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
network = together(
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
    "--store",
    metavar="DIR",
    type=PATH,
    help="The store.  [default: $FUNDING_BT_STORE, or your data folder]",
)
form = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "markdown"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)
source = together(
    click.option(
        "--data", multiple=True, metavar="PATH", type=PATH, help="Use this file or folder. Repeats."
    ),
    reading,
    store,
    click.option("--fetch", is_flag=True, help="First download what the store lacks."),
    network,
    click.option("--sample", is_flag=True, help="Use the built-in simulated market."),
    click.option(
        "--rules",
        metavar="FILE",
        type=PATH,
        help="A TOML file of your own caps, interest and so on.",
    ),
)
live = together(
    click.option("--at", metavar="T", help="Use only what was known at this UTC time."),
    window,
    source,
)
comparing = together(
    click.option(
        "--baseline", multiple=True, metavar="M", help="Test against it. Repeats.  [default: last]"
    ),
    click.option(
        "--loss",
        type=click.Choice(["crps", "squared", "absolute"]),
        help="What the tests compare.  [default: crps]",
    ),
)
