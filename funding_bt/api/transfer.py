"""`Transfer`: the result of a fetch or an import."""

import polars as pl

from funding_bt.data.update import StoreUpdate
from funding_bt.report.rendering import Printable, Section
from funding_bt.report.tables import plain_view


class Transfer(StoreUpdate, Printable):
    """What `fetch` or `import_data` did to the store.

    Attributes
    ----------
    table
        A row for each contract, which counts the rows that were new, already held or in conflict.
    notes
        What was left out, and why.
    failures
        What was asked for and not delivered.
    understood
        How the columns of each file were read.

    Examples
    --------
    >>> rates = funding_bt.load("gate", sample=True, symbols="btc")
    >>> transfer = funding_bt.import_data(rates, "gate", store="my-store")
    >>> transfer.table.select("symbol", "new_settlements").row(0), transfer.failures
    (('SIM-BTC', 114), [])
    """

    def _data(self) -> pl.DataFrame:
        return self.table

    def _sections(self) -> list[Section]:
        return [*(f"Read {line}" for line in self.understood), plain_view(self.table)]
