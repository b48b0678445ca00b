"""What a user said about their data, and a table as its source holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from funding_bt.mechanism.venue import Venue


@dataclass(frozen=True)
class ReadOptions:
    """`columns` maps a role, such as `rate`, to the name of the column that fills it."""

    venues: tuple[Venue, ...]
    symbols: tuple[str, ...] = ()
    timezone: str | None = None
    unit: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None


@dataclass(frozen=True)
class RawTable:
    """`first_row` is the number by which users know row 0. `symbol` is given where it is known."""

    table: pl.DataFrame
    source: str
    name: str = ""
    first_row: int = 1
    symbol: str | None = None
