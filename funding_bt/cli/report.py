"""`funding-bt report`."""

from typing import Any

import click

from funding_bt.cli import options


@click.command()
@options.runs
@click.option(
    "--out",
    default="report.html",
    show_default=True,
    metavar="FILE",
    type=options.PATH,
    help="The page.",
)
@click.option("--figures", metavar="DIR", type=options.PATH, help="Also write each figure here.")
@click.option(
    "--figure-format",
    type=click.Choice(["svg", "png"], case_sensitive=False),
    default="svg",
    show_default=True,
    help="Of those figures.",
)
@options.comparing
def report(runs: tuple[str, ...], **choices: Any) -> None:
    """Write the verdict, tables and figures as one HTML page that needs no network.

    \b
    Examples:
      funding-bt report runs/latest --out report.html
      funding-bt report runs/latest --figures figures --figure-format png
    """
    from funding_bt.api.report import write_report

    click.echo(f"Wrote {write_report(*runs, **options.given(choices))}", err=True)
