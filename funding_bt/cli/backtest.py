"""`funding-bt backtest`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from funding_bt.cli.output import format_option, print_leaderboard

PARTLY_FAILED = 3

# With nothing but these, the caller is a newcomer looking around rather than a script.
_HARMLESS = {"venue", "models", "window", "jobs"}


@click.command()
@click.option("--venue", multiple=True, metavar="V", help="binance, gate or hyperliquid. Repeats.")
@click.option(
    "--symbol", "symbols", multiple=True, metavar="S", help="btc, BTCUSDT or the like. Repeats."
)
@click.option("--all", "every_symbol", is_flag=True, help="Every symbol in the data (the default).")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="M",
    help="As in ou or ou:shrink=false,window=72h. Repeats. Default: all of `funding-bt models`.",
)
@click.option("--window", metavar="SPAN", help="The rolling window.  [default: 168h]")
@click.option("--start", metavar="T", help="Only targets at or after this UTC date or time.")
@click.option("--end", metavar="T", help="Only targets before this UTC date or time.")
@click.option("--data", multiple=True, metavar="PATH", help="A file or folder of data. Repeats.")
@click.option("--timezone", metavar="ZONE", help="The zone of times that have none, as in UTC+3.")
@click.option(
    "--unit",
    type=click.Choice(["fraction", "percent", "bp"]),
    help="The unit of rates that state none.  [default: fraction]",
)
@click.option("--rules", metavar="FILE", help="A TOML file of your own caps, interest and so on.")
@click.option("--sample", is_flag=True, help="Run on the built-in simulated market.")
@click.option("--scenario", metavar="NAME|FILE", help="Stored settings. Other options beat them.")
@click.option("--out", metavar="RUN", help="Write the run into exactly this folder.")
@click.option("--runs", metavar="DIR", help="Write it into a dated folder here.  [default: runs]")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Threads. Default: all.")
@format_option
def backtest(every_symbol: bool, form: str, **options: Any) -> None:
    """Forecast each settlement and rank the models.

    \b
    Examples:
      funding-bt backtest --venue gate
      funding-bt backtest --venue binance --data funding.csv --data premium.csv
      funding-bt backtest --scenario premium-integral
    """
    if empty := [name for name, value in options.items() if value == "" or value == ("",)]:
        raise click.UsageError(f"The value for {empty[0]} is empty. Is a variable unset?")
    given = {name: value for name, value in options.items() if value}
    if every_symbol:
        if "symbols" in given:
            raise click.UsageError("Give --symbol or --all, not both.")
        given["symbols"] = []
    if "jobs" in given:
        os.environ.setdefault("POLARS_MAX_THREADS", str(given["jobs"]))
    newcomer = form == "table" and given.keys() <= _HARMLESS and not _store_exists()
    if newcomer:
        given["sample"] = True

    from funding_bt.api.backtest import backtest as run_backtest
    from funding_bt.cli.compiling import announcing_compilation

    with announcing_compilation():
        progress = _show_progress if sys.stderr.isatty() else None
        run = run_backtest(**given, progress=progress, default_runs="runs")
        print_leaderboard([run], form)
    click.echo(f"Wrote {run.path}", err=True)
    if newcomer:
        click.echo(
            "No data was given, so this is the built-in SIMULATED sample. For real data:\n"
            f"  funding-bt backtest --venue {given['venue'][0]} --data PATH",
            err=True,
        )
    if run.failures:
        sys.exit(PARTLY_FAILED)


def _store_exists() -> bool:
    from platformdirs import user_data_dir

    return "FUNDING_BT_STORE" in os.environ or Path(user_data_dir("funding-bt")).exists()


def _show_progress(done: int, total: int) -> None:
    click.echo(
        f"\r{done:,} of {total:,} series" if done < total else "\r\033[K", err=True, nl=False
    )
