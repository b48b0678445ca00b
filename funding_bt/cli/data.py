"""`funding-bt data`."""

from typing import Any

import click

from funding_bt.cli import options
from funding_bt.cli.output import print_table
from funding_bt.market.store.location import store_path


@click.group(invoke_without_command=True)
@options.contracts
@click.option("--gaps", is_flag=True, help="List each gap instead.")
@click.option("--sources", is_flag=True, help="List where the rows came from instead.")
@options.store
@options.form
@click.pass_context
def data(context: click.Context, /, gaps: bool, sources: bool, form: str, **settings: Any) -> None:
    """Show what the store holds, and its gaps.

    \b
    Examples:
      funding-bt data
      funding-bt data --venue gate --gaps
    """
    given = options.given(settings)
    if context.invoked_subcommand:
        context.obj = given
        return
    if gaps and sources:
        raise click.UsageError("Give --gaps or --sources, not both.")
    from funding_bt.data.inventory import list_data, list_gaps, list_sources

    table = (list_gaps if gaps else list_sources if sources else list_data)(**given)
    click.echo(f"Store: {store_path(given.get('store'))}", err=True)
    if not table.is_empty() or form != "table":
        print_table(table, form)
    else:
        click.echo("No gaps." if gaps else "No data. Add some with `funding-bt fetch` or `import`.")


@data.command()
@options.contracts
@click.option(
    "--source",
    metavar="PATH",
    type=options.PATH,
    help="Only rows from this file, folder or source.",
)
@options.dates
@options.store
@options.form
@click.pass_obj
def remove(outer: dict[str, Any], /, form: str, **settings: Any) -> None:
    """Take rows out of the store, to undo a bad import.

    With --source, values that the import replaced come back. Removed rows are kept in the store's
    `removed` folder.

    \b
    Examples:
      funding-bt data remove --source wrong.csv
      funding-bt data remove --venue gate --symbol btc --start 2026-03-01 --end 2026-04-01
    """
    from funding_bt.data.inventory import remove_data

    given = outer | options.given(settings)
    print_table(remove_data(**given), form)
    click.echo(f"Moved these rows to {store_path(given.get('store')) / 'removed'}", err=True)
