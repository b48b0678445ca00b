"""`funding-bt backtest`."""

import logging
import os
from typing import Any

import click

from funding_bt.cli import options
from funding_bt.cli.output import finish, models_printing_aside, print_leaderboard, progress_bar
from funding_bt.market.store.location import has_default_store

# With nothing but these, the caller is a newcomer looking around rather than a script.
_HARMLESS = {"venue", "models", "leads", "horizons", "window", "jobs", "force"}


@click.command()
@options.contracts
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="M",
    help="As in ou, ou:window=72h or my_file.py:name. Repeats. See `funding-bt models`.",
    shell_complete=options.complete_models,
)
@click.option(
    "--lead",
    "leads",
    multiple=True,
    metavar="SPAN",
    help="Forecast this long before each settlement, 1m to 8h. Repeats.",
)
@options.horizons
@options.window
@options.dates
@options.source
@click.option(
    "--scenario",
    metavar="NAME|FILE",
    help="Stored settings. Other options beat them.",
    shell_complete=options.complete_scenarios,
)
@click.option(
    "--out", metavar="RUN", type=options.PATH, help="Write the run into exactly this folder."
)
@click.option(
    "--runs",
    metavar="DIR",
    type=options.PATH,
    help="Write it into a dated folder here.  [default: runs]",
)
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Threads. Default: all.")
@click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler, or on `local`.")
@click.option("--force", is_flag=True, help="Run even if the last run there is up to date.")
@click.option("--quiet", "-q", is_flag=True, help="Print only what went wrong.")
@options.form
def backtest(form: str, quiet: bool, **settings: Any) -> None:
    """Forecast each settlement and rank the models.

    --start and --end choose the targets. Earlier history is still used.

    \b
    Examples:
      funding-bt backtest --venue gate --fetch
      funding-bt backtest --venue binance --data funding.csv --data premium.csv
      funding-bt backtest --scenario nightly --fetch --runs runs
    """
    given = options.given(settings)
    if "jobs" in given:
        os.environ.setdefault("POLARS_MAX_THREADS", str(given["jobs"]))
    newcomer = (
        form == "table" and not quiet and given.keys() <= _HARMLESS and not has_default_store()
    )
    if newcomer:
        given["sample"] = True

    from funding_bt.api.backtest import backtest as run_backtest

    if quiet:
        logging.getLogger("funding_bt").setLevel(logging.ERROR)
    with models_printing_aside():
        run = run_backtest(**given, progress=None if quiet else progress_bar(), default_runs="runs")
    if not quiet:
        print_leaderboard([run], form)
        unchanged = f"Nothing has changed since {run.path}, so it stands. --force runs it again."
        click.echo(unchanged if run.unchanged else f"Wrote {run.path}", err=True)
    if newcomer:
        click.echo(
            "There is no data here yet, so this is the built-in SIMULATED sample. For real data:\n"
            f"  funding-bt backtest --venue {given['venue'][0]} --fetch",
            err=True,
        )
    finish(run.failures, run.missed)
