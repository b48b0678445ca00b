"""Turning a table that a user holds into settlements or premium bars."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from funding_bt.adapters.bars import closing_stamps, looks_like_prices
from funding_bt.adapters.cells import Cells, clean_text, parse_numbers, parse_times
from funding_bt.adapters.columns import EXPECTED, find_roles, unit_in
from funding_bt.adapters.files import RawTable
from funding_bt.adapters.names import symbol_in_name, venue_name, venues_in_path
from funding_bt.errors import InputError, counted, listing
from funding_bt.market.tables import PREMIUMS, SETTLEMENTS, conform
from funding_bt.mechanism.venue import Venue
from funding_bt.times import HOUR, format_time

_LONGEST_SYMBOL = 64


class PriceBars(InputError):
    """Bars of prices. In a folder they are passed over; named outright, they are an error."""


@dataclass(frozen=True)
class Reading:
    """What the user said about the data."""

    venues: tuple[Venue, ...]
    symbols: tuple[str, ...] = ()
    timezone: str | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Piece:
    """One contract's rows from one source, as a `SETTLEMENTS` or a `PREMIUMS` table."""

    venue: Venue
    symbol: str
    table: pl.DataFrame


def interpret(raw: RawTable, reading: Reading, notes: list[str]) -> Iterator[Piece]:
    """The pieces that a table holds. Rows that are left out are reported in `notes`."""
    names = _column_names(raw)
    table = _rows_with_data(raw, names)

    def cells(role: str) -> Cells:
        return Cells(table[role].alias(names[role]), table["row"], raw.source)

    def numbers(role: str, unit: str | None = None) -> pl.Series:
        return parse_numbers(cells(role), unit_in(names[role]) or unit or "fraction")

    value = "rate" if "rate" in names else "premium" if "premium" in names else "close"
    if "open" in names and value == "close" and _rate_in_open(raw.name, numbers("close")):
        value = "open"
    settled = value in ("rate", "open")
    table = table.with_columns(value=numbers(value, reading.unit if settled else None))
    if blanks := table["value"].null_count():
        notes.append(f"{raw.source}: left out {counted(blanks, 'row')} with no {names[value]}.")
        table = table.drop_nulls("value")
    if table.is_empty():
        raise InputError(f"{raw.source} has no rows of data. Save it again, or leave it out.")
    if value == "close":
        volume = numbers("volume") if "volume" in names else None
        if looks_like_prices(table["value"], volume, raw.source):
            raise PriceBars(
                f"{raw.source} holds prices, not premiums. Pass the premium index, whose "
                "values are small fractions such as -0.0003, or leave the file out."
            )

    stamp, utc_assumed = parse_times(cells("time"), reading.timezone)
    table = table.with_columns(stamp=stamp, source=pl.lit(raw.source, pl.Categorical))
    if settled:
        table = table.with_columns(
            rate="value",
            premium=numbers("premium") if "premium" in names else None,
            hours=_hours(table["hours"]) if "hours" in names else None,
        )
    elif "close_time" in names:
        table = table.with_columns(close_time=parse_times(cells("close_time"), reading.timezone)[0])
    if "symbol" in names:
        table = table.with_columns(symbol=_symbols(cells("symbol")))

    for venue, symbol, rows in _contracts(table, raw, reading):
        if not settled:
            at_close = value == "premium" and venue.premium_with_rate
            bars = closing_stamps(rows.with_columns(premium="value"), at_close=at_close)
            yield Piece(venue, symbol, conform(bars, PREMIUMS))
            continue
        if utc_assumed:
            _check_clock(rows, venue, raw.source)
        if "premium" in names and not venue.premium_with_rate:
            notes.append(
                f"{raw.source}: ignored the column {names['premium']!r}, as {venue.name} publishes "
                "no premium with its rates. Pass premium bars as a table of their own."
            )
            rows = rows.drop("premium")
        yield Piece(venue, symbol, conform(rows, SETTLEMENTS))


def _column_names(raw: RawTable) -> dict[str, str]:
    roles = find_roles(raw.table.columns)
    if not roles.complete:
        raise InputError(f"{raw.source} has the columns {listing(raw.table.columns)}. {EXPECTED}")
    if twice := {"time", "rate", "premium", "symbol"}.intersection(roles.twice):
        raise InputError(f"{raw.source} has two columns for the {min(twice)}. Keep only one.")
    if "symbol" in roles.columns and raw.table[roles.columns["symbol"]].count() == 0:
        del roles.columns["symbol"]
    return roles.columns


def _rows_with_data(raw: RawTable, names: dict[str, str]) -> pl.DataFrame:
    """The table by role, less empty rows, repeated headers and rates that were never paid."""
    table = pl.DataFrame({role: raw.table[name] for role, name in names.items()})
    table = table.with_row_index("row", raw.first_row)
    values = [role for role in ("rate", "premium", "close") if role in names]
    if table.schema["time"] == pl.String:
        time = pl.col("time").str.strip_chars().fill_null("")
        empty = pl.all_horizontal(
            pl.col(values).cast(pl.String).str.strip_chars().fill_null("") == ""
        )
        table = table.filter(time != names["time"], ~(empty & ~time.str.contains(r"^\W*\d")))
    if "clock" in names and names["clock"] != names["time"] and not table.is_empty():
        clock = pl.col("clock").cast(pl.String)
        if table.select(clock.str.contains(r"^\s*\d\d?:\d\d").any()).item():
            table = table.with_columns(time=pl.col("time").cast(pl.String) + " " + clock)
        elif names["time"].strip().lower() == "date":
            table, names["time"] = table.with_columns(time="clock"), names["clock"]
    for role, unpaid in (("predicted", ["true", "1"]), ("kind", ["special"])):
        if role in names:
            marked = clean_text(table[role]).str.to_lowercase().is_in(unpaid)
            table = table.filter(~marked.fill_null(False))
    return table


def _rate_in_open(file_name: str, close: pl.Series) -> bool:
    """freqtrade's old layout is a candle with the rate in `open` and zeros after it."""
    return "funding_rate" in file_name.lower() or bool(close.eq_missing(0).all())


def _hours(declared: pl.Series) -> pl.Series:
    text = declared.cast(pl.String).str.extract(r"(?i)^\s*(\d+)(?:[.,]0*)?\s*(?:h|hours?)?\s*$")
    return text.cast(pl.Float64)


def _symbols(cells: Cells) -> pl.Series:
    # Not `clean_text`: NA and NULL can be tickers.
    text = cells.values.cast(pl.String).str.strip_chars(" \t\"'")
    spellings = text.unique().drop_nulls()
    sound = spellings.filter(spellings.str.contains(rf"^\P{{C}}{{1,{_LONGEST_SYMBOL}}}$"))
    cells.refuse(~text.is_in(sound.implode()).fill_null(False), "is not a symbol. Fill it in.")
    return text


def _contracts(
    table: pl.DataFrame, raw: RawTable, reading: Reading
) -> Iterator[tuple[Venue, str, pl.DataFrame]]:
    for venue, rows in _by_venue(table, raw.source, reading.venues):
        if "symbol" in rows.columns:
            for (text,), part in rows.partition_by("symbol", as_dict=True).items():
                yield venue, venue.symbols.native(text), part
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
    table: pl.DataFrame, source: str, venues: tuple[Venue, ...]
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
    return [(asked[named[0]], table)]


def _check_clock(rows: pl.DataFrame, venue: Venue, source: str) -> None:
    """Settlements fall on multiples of their interval in UTC. Local times give themselves away."""
    hour = np.unique((rows["stamp"].dt.epoch("s").to_numpy() + 1) // HOUR)
    spacing = np.diff(hour)
    regular = np.isin(spacing, venue.intervals) & (spacing > 1)
    off = regular & (hour[1:] % spacing != 0)
    if off.sum() > max(1, 0.2 * len(spacing)):
        first = int(off.argmax())
        raise InputError(
            f"{source}: a settlement at {format_time(hour[first + 1] * HOUR)} is off the "
            f"{spacing[first]}-hour UTC schedule, so the times seem to be local. "
            "Say which zone with --timezone, as in --timezone UTC+3 or Europe/Istanbul."
        )
