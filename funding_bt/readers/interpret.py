"""Turning a table that a user holds into settlements or premium bars."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from funding_bt.errors import InputError, counted, listing
from funding_bt.market.tables import Contract
from funding_bt.mechanism.venue import Venue
from funding_bt.readers.bars import closing_stamps, looks_like_prices, published_premiums
from funding_bt.readers.cells import Cells, clean_text, parse_numbers, parse_times
from funding_bt.readers.columns import EXPECTED, VALUE_ROLES, find_roles, unit_in
from funding_bt.readers.owners import by_contract, checked_symbols
from funding_bt.readers.reading import RawTable, ReadOptions
from funding_bt.times import HOUR, format_time

_SETTLED = ("rate", "open")  # the roles that can hold what was paid


class PriceBars(InputError):
    """Bars of prices. In a folder they are passed over; named outright, they are an error."""


@dataclass(frozen=True)
class Piece:
    """One contract's rows from one source, and how its columns were understood."""

    contract: Contract
    source: str
    understood: str


def interpret(raw: RawTable, reading: ReadOptions, notes: list[str]) -> Iterator[Piece]:
    """The pieces that a table holds. Rows that are left out are reported in `notes`."""
    names = _column_names(raw, reading)
    table, value = _with_values(raw, names, reading, notes)
    settled = value in _SETTLED

    def cells(role: str) -> Cells:
        return Cells(table[role].alias(names[role]), table["row"], raw.source)

    stamp, utc_assumed = parse_times(cells("time"), reading.timezone)
    parsed = {"stamp": stamp, "rate" if settled else "premium": table["value"], "row": table["row"]}
    if settled and "premium" in names:
        parsed["premium"] = parse_numbers(cells("premium"))
    if settled and "hours" in names:
        parsed["hours"] = _hours(table["hours"])
    if not settled and "close_time" in names:
        parsed["close_time"] = parse_times(cells("close_time"), reading.timezone)[0]
    if "symbol" in names:
        parsed["symbol"] = checked_symbols(cells("symbol"))
    if "venue" in names:
        parsed["venue"] = table["venue"]
    # Only a venue's own layouts are trusted to hold samples. Anyone's bars may be stamped earlier.
    own_layout = names["time"] in ("t", "ts") or value == "bid_difference"
    single = "open" not in names or table["open"].equals(table[value])

    said = _describe(names, value, reading, utc_assumed=utc_assumed)
    rows = pl.DataFrame(parsed).with_columns(source=pl.lit(raw.source, pl.Categorical))
    for venue, symbol, own in by_contract(rows, raw, reading, notes):
        if not settled:
            published = venue.premium_with_rate and value == "premium"
            samples = (own_layout and single) or (published and "open" not in names["time"].lower())
            bars, stamped = closing_stamps(own, venue, samples=samples)
            yield Piece(
                Contract.of(venue, symbol, premiums=bars),
                raw.source,
                f"{said}, stamped at the {stamped}",
            )
            continue
        if utc_assumed or reading.timezone:
            _check_clock(own, venue, raw.source)
        if "premium" in names and venue.premium_with_rate:
            contract = Contract.of(venue, symbol, own, published_premiums(venue, symbol, own))
            yield Piece(contract, raw.source, f"{said}, premium = {names['premium']!r}")
            continue
        if "premium" in names:
            notes.append(
                f"{raw.source}: ignored the column {names['premium']!r}, as {venue.name} publishes "
                "no premium with its rates. Pass premium bars as a table of their own."
            )
        yield Piece(Contract.of(venue, symbol, own), raw.source, said)


def _describe(names: dict[str, str], value: str, reading: ReadOptions, *, utc_assumed: bool) -> str:
    settled = value in _SETTLED
    zone = "no zone, taken as UTC" if utc_assumed else reading.timezone or "epoch, or with its zone"
    unit = unit_in(names[value]) or (settled and reading.unit) or "fractions, unless marked %"
    symbol = f"symbol = {names['symbol']!r}, " if "symbol" in names else ""
    kind = "rate" if settled else "premium"
    return f"{symbol}time = {names['time']!r} ({zone}), {kind} = {names[value]!r} ({unit})"


def _column_names(raw: RawTable, reading: ReadOptions) -> dict[str, str]:
    roles = find_roles(raw.table.columns, reading.columns)
    if not roles.complete:
        raise InputError(f"{raw.source} has the columns {listing(raw.table.columns)}. {EXPECTED}")
    if twice := {"time", "rate", "premium", "symbol"}.intersection(roles.twice):
        raise InputError(f"{raw.source} has two columns for the {min(twice)}. Keep only one.")
    if "received" in roles.columns and "rate" in roles.columns:
        raise InputError(
            f"{raw.source} is a ticker feed: its rates are running estimates, not what was paid. "
            "Fetch or export the settled rates."
        )
    if "symbol" in roles.columns and raw.table[roles.columns["symbol"]].count() == 0:
        del roles.columns["symbol"]
    return roles.columns


def _with_values(
    raw: RawTable, names: dict[str, str], reading: ReadOptions, notes: list[str]
) -> tuple[pl.DataFrame, str]:
    """The rows that have a rate or a premium, with it as `value`, and the role that gave it."""
    table = _rows_with_data(raw, names)

    def numbers(role: str, unit: str | None = None) -> pl.Series:
        if role not in names:
            raise InputError(f"{raw.source} has no column {role}. {EXPECTED}")
        return parse_numbers(Cells(table[role].alias(names[role]), table["row"], raw.source), unit)

    role = next(role for role in VALUE_ROLES if role in names)
    value = numbers(role, reading.unit if role == "rate" else None)
    if role == "bid_difference":  # Gate's funding_updates archive
        value = ((value - numbers("ask_difference")) / numbers("index_price")).round(12)
        value = value.set(~value.is_finite().fill_null(False), None)
    elif role == "close" and "open" in names and _is_freqtrade(raw, numbers("open"), value):
        role, value = "open", numbers("open", reading.unit)
    elif role != "rate" and value.count():
        volume = numbers("volume") if "volume" in names else None
        label = raw.source if role == "close" else "premium"
        if looks_like_prices(value.drop_nulls(), volume if role == "close" else None, label):
            raise PriceBars(
                f"{raw.source} holds prices, not premiums. Leave it out, or pass the premium "
                "index: small fractions such as -0.0003, best in a column named premium."
            )
    if not value.count():
        raise InputError(f"{raw.source} has no rows of data. Save it again, or leave it out.")
    if blanks := value.null_count():
        notes.append(f"{raw.source}: left out {counted(blanks, 'row')} with no {names[role]}.")
    return table.with_columns(value=value).drop_nulls("value"), role


def _rows_with_data(raw: RawTable, names: dict[str, str]) -> pl.DataFrame:
    """The table by role, less empty rows, repeated headers and rates that were never paid."""
    table = pl.DataFrame({role: raw.table[name] for role, name in names.items()})
    table = table.with_row_index("row", raw.first_row)
    values = [role for role in VALUE_ROLES if role in names]
    blanks = (
        pl.col(role).str.contains(r"^\s*$").fill_null(True)
        if table.schema[role] == pl.String
        else pl.col(role).is_null()
        for role in values
    )
    time = pl.col("time")
    untimed = time.is_null()
    if table.schema["time"] == pl.String:
        table = table.filter(time.ne_missing(names["time"]))
        untimed |= ~time.str.contains(r"^\W*\d")
    if table.select((empty := pl.all_horizontal(blanks)).any()).item():
        table = table.filter(~(empty & untimed))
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


def _is_freqtrade(raw: RawTable, opens: pl.Series, closes: pl.Series) -> bool:
    """freqtrade's old layout is a candle with the rate in `open`, and zeros or copies after it."""
    named = "funding_rate" in raw.name.lower()
    if closes.eq_missing(0).all() or (named and opens.equals(closes)):
        return True
    if named:
        raise InputError(
            f"{raw.source} holds candles of running estimates, not settled rates. Export those, "
            "or if one column is what was paid, name it, as in --column rate=close."
        )
    return False


def _hours(declared: pl.Series) -> pl.Series:
    text = declared.cast(pl.String).str.extract(r"(?i)^\s*(\d+)(?:[.,]0*)?\s*(?:h|hours?)?\s*$")
    return text.cast(pl.Float64)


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
            f"{spacing[first]}-hour UTC schedule, so the times are in another zone. "
            "Say which zone with --timezone, as in --timezone UTC+3 or Europe/Istanbul."
        )
