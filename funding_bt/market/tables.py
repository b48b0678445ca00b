"""The tables that every source of data gives, as they stand before validation."""

from dataclasses import dataclass

import polars as pl

from funding_bt.mechanism.symbols import is_simulated
from funding_bt.mechanism.venue import Venue

TIMESTAMP = pl.Datetime("ms", "UTC")

_PROVENANCE: dict[str, pl.DataType] = {"source": pl.Categorical(), "row": pl.UInt32()}

# `stamp` is as the source gave it. `hours` is the interval that the source declares, or null.
SETTLEMENTS = pl.Schema(
    {"stamp": TIMESTAMP, "rate": pl.Float64(), "hours": pl.Float64()} | _PROVENANCE
)

# `stamp` is the bar's close, whatever the source stamped, and `width` is in seconds.
PREMIUMS = pl.Schema(
    {"stamp": TIMESTAMP, "width": pl.Int32(), "premium": pl.Float64()} | _PROVENANCE
)


@dataclass(frozen=True)
class Contract:
    """Rows of one symbol on one venue, in any order and possibly repeated."""

    venue: Venue
    symbol: str
    settlements: pl.DataFrame
    premiums: pl.DataFrame

    @classmethod
    def of(
        cls,
        venue: Venue,
        symbol: str,
        settlements: pl.DataFrame | None = None,
        premiums: pl.DataFrame | None = None,
    ) -> "Contract":
        """A contract from tables that may lack some columns, or be absent."""
        return cls(
            venue,
            symbol,
            SETTLEMENTS.to_frame() if settlements is None else conform(settlements, SETTLEMENTS),
            PREMIUMS.to_frame() if premiums is None else conform(premiums, PREMIUMS),
        )

    @property
    def simulated(self) -> bool:
        return is_simulated(self.symbol)


def combine(pieces: list[Contract]) -> Contract:
    """All the rows of one contract's pieces."""
    settlements = pl.concat(piece.settlements for piece in pieces)
    premiums = pl.concat(piece.premiums for piece in pieces)
    return Contract(pieces[0].venue, pieces[0].symbol, settlements, premiums)


def conform(table: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """`table` with exactly the columns of `schema`; those that it lacks are null."""
    return table.select(
        (pl.col(name) if name in table.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in schema.items()
    )


def place(table: pl.DataFrame, index: int) -> str:
    """Where a row came from, for a message."""
    source, row = table["source"][int(index)], table["row"][int(index)]
    return str(source) if row is None else f"{source}, row {row}"
