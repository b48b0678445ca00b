"""The `funding-bt` command, and what its failures look like."""

import logging
from typing import Any

import click

from funding_bt.cli.backtest import backtest
from funding_bt.cli.carry import carry
from funding_bt.cli.data import data
from funding_bt.cli.fetch import fetch
from funding_bt.cli.forecast import forecast
from funding_bt.cli.importing import import_
from funding_bt.cli.leaderboard import leaderboard
from funding_bt.cli.models import models
from funding_bt.errors import FetchError, InputError
from funding_bt.version import __version__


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
        except FetchError as error:
            raise click.ClickException(str(error)) from None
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


for command in (backtest, carry, data, fetch, forecast, import_, leaderboard, models):
    main.add_command(command)
