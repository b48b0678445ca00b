"""Which venue and contract each row of a user's table belongs to."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath

import polars as pl

from funding_bt.config import shipped
from funding_bt.errors import InputError, listing
from funding_bt.mechanism.venue import Venue
from funding_bt.readers.cells import Cells
from funding_bt.readers.names import symbol_in_name, venue_name, venues_in_path
from funding_bt.readers.reading import RawTable, ReadOptions

_LONGEST_SYMBOL = 64  # bytes, which keeps file names within every system's limit
_PADDING = " \t\xa0\"'"


def checked_symbols(cells: Cells) -> pl.Series:
    # Not `clean_text`: NA and NULL can be tickers.
    text = cells.values.cast(pl.String)
    spellings = text.filter(text.ne_missing(text.shift())).unique().drop_nulls()
    odd = [each for each in spellings if not _is_symbol(each.strip(_PADDING))]
    if odd or text.has_nulls():
        cells.refuse(text.is_in(odd).fill_null(True), "is not a symbol. Correct it.")
    return text


def _is_symbol(text: str) -> bool:
    return text.isprintable() and 0 < len(text.encode()) <= _LONGEST_SYMBOL


def _by_symbol(rows: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    symbol = rows["symbol"]
    starts = symbol.ne_missing(symbol.shift()).arg_true()
    if symbol.gather(starts).is_unique().all():  # sorted by symbol, so slices will do
        for start, stop in pairwise([*starts, len(rows)]):
            yield symbol[start], rows[start:stop]
    else:
        yield from (
            (text, part) for (text,), part in rows.partition_by("symbol", as_dict=True).items()
        )


def by_contract(
    table: pl.DataFrame, raw: RawTable, reading: ReadOptions, notes: list[str]
) -> Iterator[tuple[Venue, str, pl.DataFrame]]:
    for venue, rows in _by_venue(table, raw.source, reading.venues, notes):
        if raw.symbol:
            yield venue, raw.symbol, rows
        elif "symbol" in rows.columns:
            for text, part in _by_symbol(rows):
                yield venue, venue.symbols.native(text.strip(_PADDING)), part
        elif symbol := symbol_in_name(raw.name, venue, reading.symbols):
            yield venue, symbol, rows
        elif len(reading.symbols) == 1:
            yield venue, venue.symbols.native(reading.symbols[0]), rows
        else:
            raise InputError(
                f"{raw.source} does not say which contract it holds. Add a symbol column, name "
                f"the file after it ({venue.symbols.native('btc')}.csv), or give one --symbol."
            )


def _by_venue(
    table: pl.DataFrame, source: str, venues: tuple[Venue, ...], notes: list[str]
) -> list[tuple[Venue, pl.DataFrame]]:
    asked = {venue.name: venue for venue in venues}
    if "venue" in table.columns and not table["venue"].has_nulls():
        parts = table.partition_by("venue", as_dict=True)
        held = [(venue_name(str(text)), part) for (text,), part in parts.items()]
        if chosen := [(asked[name], part) for name, part in held if name in asked]:
            return chosen
        raise InputError(
            f"{source} holds data of {listing(name for name, _ in held)}, not of "
            f"{listing(asked)}. Change --venue, or pass another file."
        )
    named = list(asked) if len(asked) == 1 else venues_in_path(source, asked)
    if len(named) != 1:
        raise InputError(
            f"{source} does not say which of {listing(asked)} it is from. Add a venue column, "
            "keep it in a folder named after the venue, or run one venue at a time."
        )
    if (hinted := venues_in_path(source, shipped("venues"))) and named[0] not in hinted:
        notes.append(
            f"{PurePath(source).parent}: read as {named[0]} data, though its path says {hinted[0]}."
        )
    return [(asked[named[0]], table)]
