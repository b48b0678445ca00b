"""Printing results and ending with the right status, shared by the commands."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

import funding_bt

if TYPE_CHECKING:
    import polars as pl

PARTLY_FAILED, THRESHOLD_MISSED = 3, 4


def models_printing_aside() -> AbstractContextManager[Any]:
    """Send what a user's model prints to standard error, so that it stays out of the results."""
    return redirect_stdout(sys.stderr)


def finish(failures: Sequence[str], missed: Sequence[str] = ()) -> None:
    """Exit with status 4 if a threshold was missed, or else 3 if anything failed."""
    if failures or missed:
        sys.exit(THRESHOLD_MISSED if missed else PARTLY_FAILED)


def print_table(table: "pl.DataFrame", form: str) -> None:
    click.echo(funding_bt.format_table(table, form))
