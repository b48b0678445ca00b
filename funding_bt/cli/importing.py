"""`funding-bt import`."""

from typing import Any

import click

from funding_bt.cli import options
from funding_bt.cli.output import print_table


@click.command("import")
@click.argument("data", nargs=-1, required=True, metavar="PATH...", type=options.PATH)
@options.contracts
@options.reading
@click.option(
    "--on-conflict",
    type=click.Choice(["keep", "replace"]),
    default="keep",
    show_default=True,
    help="What to do with a stored value that the file disagrees with.",
)
@options.store
@options.form
def import_(venue: tuple[str, ...], form: str, **settings: Any) -> None:
    """Add your own files or folders to the store.

    \b
    Examples:
      funding-bt import user_data/data/gate/futures --venue gate
      funding-bt import export.xlsx --venue binance --symbol btc --timezone UTC+8
    """
    from funding_bt.data.importing import import_data

    transfer = import_data(venue=venue, **options.given(settings))
    for line in transfer.understood:
        click.echo(f"Read {line}", err=form != "table")
    print_table(transfer.table, form)
