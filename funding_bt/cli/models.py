"""`funding-bt models`."""

import click

from funding_bt.cli import options
from funding_bt.cli.output import print_table


@click.command()
@options.form
def models(form: str) -> None:
    """List the models, with their options and defaults.

    \b
    Example:
      funding-bt models
    """
    from funding_bt.api.models import list_models

    table = list_models()
    if form == "table":
        for name, description, defaults in table.iter_rows():
            click.echo(f"{name:<11}{description}\n{'':<11}{defaults}")
    else:
        print_table(table, form)
