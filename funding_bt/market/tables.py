"""The two tables that every source of data gives, as they stand before validation."""

from dataclasses import dataclass

import polars as pl

from funding_bt.mechanism.venue import Venue

TIMESTAMP = pl.Datetime("ms", "UTC")

_PROVENANCE: dict[str, pl.DataType] = {"source": pl.Categorical(), "row": pl.UInt32()}

# `stamp` is as the source gave it. `hours` is the interval that the source declares, and `premium`
# the interval's average where the venue publishes it with the rate. Both may be null.
SETTLEMENTS = pl.Schema(
    {"stamp": TIMESTAMP, "rate": pl.Float64(), "hours": pl.Float64(), "premium": pl.Float64()}
    | _PROVENANCE
)

# `stamp` is the bar's close, whatever the source stamped, and `width` is in seconds.
PREMIUMS = pl.Schema(
    {"stamp": TIMESTAMP, "width": pl.Int32(), "premium": pl.Float64()} | _PROVENANCE
)


@dataclass(frozen=True)
class Contract:
    """All rows held for one symbol on one venue, in any order and possibly repeated."""

    venue: Venue
    symbol: str
    settlements: pl.DataFrame
    premiums: pl.DataFrame
    simulated: bool = False
    unit_declared: bool = False


def conform(table: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """`table` with exactly the columns of `schema`; those that it lacks are null."""
    return table.select(
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in schema.items()
    )


def place(table: pl.DataFrame, index: int) -> str:
    """Where a row came from, for a message."""
    return f"{table['source'][int(index)]}, row {table['row'][int(index)]}"
