"""The result of a fetch or an import."""

from dataclasses import dataclass, field

import polars as pl


@dataclass(frozen=True, eq=False)
class Transfer:
    """What a fetch or an import did to the store: a row for each contract, and remarks.

    `failures` is what was asked for and not delivered. `understood` says how files were read.
    """

    table: pl.DataFrame
    notes: list[str]
    failures: list[str] = field(default_factory=list)
    understood: list[str] = field(default_factory=list)
