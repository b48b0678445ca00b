"""The `funding-bt` command, and what its failures look like."""

import gc
import logging
import os
import signal
from typing import Any

import click

from funding_bt.cli.backtest import backtest
from funding_bt.cli.carry import carry
from funding_bt.cli.compare import compare
from funding_bt.cli.data import data
from funding_bt.cli.fetch import fetch
from funding_bt.cli.forecast import forecast
from funding_bt.cli.importing import import_
from funding_bt.cli.leaderboard import leaderboard
from funding_bt.cli.models import models
from funding_bt.cli.report import report
from funding_bt.cli.study import study
from funding_bt.errors import FetchError, InputError, RunError
from funding_bt.version import __version__

_PROGRAM = object()  # the context of the program itself, as against a call from Python


class BadInput(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        handler = logging.StreamHandler()
        log = logging.getLogger("funding_bt")
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise BadInput(str(error)) from None
        except (FetchError, RunError) as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            if ctx.obj is _PROGRAM:
                # All is cleaned up by now. Python would wait for threads that are still in a model.
                click.echo("\nAborted!", err=True)
                os._exit(1)
            raise
        except BrokenPipeError:
            raise  # click ends quietly on a closed pipe
        except OSError as error:
            raise click.ClickException(f"{error}. Check the disk and its permissions.") from None
        finally:
            log.removeHandler(handler)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="funding-bt")
def main() -> None:
    """Walk-forward backtests of perpetual-futures funding forecasts.

    \b
    Example:
      funding-bt backtest --venue gate
    """


for command in (
    backtest,
    carry,
    compare,
    data,
    fetch,
    forecast,
    import_,
    leaderboard,
    models,
    report,
    study,
):
    main.add_command(command)


def run() -> None:
    """The program. SIGTERM ends it as cleanly as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(200_000)  # importing numba and polars would otherwise spend 0.2 s collecting
    try:
        main(prog_name="funding-bt", obj=_PROGRAM)
    finally:
        gc.freeze()
