"""`funding-bt models`."""

import click

from funding_bt.cli.output import format_option


@click.command()
@format_option
def models(form: str) -> None:
    """List the models, with their options and defaults.

    \b
    Example:
      funding-bt models
    """
    from funding_bt.api.models import list_models
    from funding_bt.report.formats import to_csv, to_json, to_markdown

    table = list_models()
    if form == "table":
        for name, description, options in table.iter_rows():
            click.echo(f"{name:<11}{description}\n{'':<11}{options}")
    elif form == "markdown":
        click.echo(to_markdown(table.columns, table.rows(), text_columns=table.width))
    else:
        click.echo(to_json(table) if form == "json" else to_csv(table))
