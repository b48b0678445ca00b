"""Parsing times as people and programs write them."""

import re
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from funding_bt.arrays import Floats, Ints
from funding_bt.errors import InputError
from funding_bt.readers.cells import Cells, clean_text
from funding_bt.readers.columns import offset_in
from funding_bt.times import DAY, parse_time

_EARLIEST_MS, _LATEST_MS = (1000 * parse_time(day) for day in ("2010-01-01", "2100-01-01"))
_SPREADSHEET_EPOCH_DAY = 25569

_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>.+?)"
    r"(?:(?:T|,? +)(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)?)?$"
)
_PLAIN_DATES = ("%Y-%m-%d", "%Y%m%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y")
_EITHER_WAY = (("%d-%m-%Y", "%d-%m-%y"), ("%m-%d-%Y", "%m-%d-%y"))


def check_zone(zone: str) -> None:
    """Refuse a time zone that is neither a known name nor an offset from UTC."""
    try:
        if _fixed_offset(zone) is None:
            ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        raise InputError(
            f"Unknown time zone {zone!r}. Give a name such as Europe/Istanbul, or UTC+3."
        ) from None


def parse_times(cells: Cells, zone: str | None) -> tuple[Ints, bool]:
    """Return epoch milliseconds, and whether the times are local: written with no zone.

    Local times are taken to be in `zone`, or in UTC if that is None.
    """
    values = cells.values
    if (epoch_ms := _whole_milliseconds(values)) is not None:
        return epoch_ms, False
    offset: pl.Series | None  # ms east of UTC, null for a local time; None if all are in UTC
    if values.dtype == pl.Date or isinstance(values.dtype, pl.Datetime):
        clock = values.dt.epoch("ms")
        offset = None if getattr(values.dtype, "time_zone", None) else _no_offsets(len(values))
    elif values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration):
        clock, offset = _no_offsets(len(values)), None
    elif (numbers := _as_numbers(values)) is not None:
        clock, offset = _from_numbers(numbers)
    else:
        clock, offset = _from_text(cells)
    if clock.has_nulls():
        cure = "Write it as 2026-10-01 08:00:00, or in epoch ms."
        cells.refuse(clock.is_null(), f"is not a time. {cure}")
    if not _in_range(stamp := clock.to_numpy()):
        outside = ~clock.is_between(_EARLIEST_MS, _LATEST_MS)
        cells.refuse(outside, "is not a time from 2010 to 2099. Correct it or remove the row.")
    if offset is None:
        return stamp, False

    declared = offset_in(values.name)
    local = offset.has_nulls() and declared is None
    if local:
        offset = offset.fill_null(_offsets_in(zone or "UTC", cells, clock, offset.is_null()))
    return stamp - offset.fill_null(1000 * (declared or 0)).to_numpy(), local


def describe_zone(local: bool, zone: str | None) -> str:
    """Say in which zone `parse_times` read a column."""
    return (zone or "no zone, taken as UTC") if local else "epoch, or with its zone"


def _no_offsets(size: int) -> pl.Series:
    return pl.Series(dtype=pl.Int64).clear(size)


def _in_range(stamp: Ints | Floats) -> bool:
    return not len(stamp) or bool(stamp.min() >= _EARLIEST_MS and stamp.max() <= _LATEST_MS)


def _whole_milliseconds(values: pl.Series) -> Ints | None:
    """Return the cells if they are all epoch milliseconds, as in most files."""
    if isinstance(values.dtype, pl.Float64 | pl.Int64) and _in_range(numbers := values.to_numpy()):
        return numbers.astype(np.int64)
    return None


def _fixed_offset(zone: str) -> int | None:
    if re.fullmatch(r"(?i)(UTC|GMT)?[+-](0?\d|1[0-4])(:?[0-5]\d)?|UTC|GMT|Z", zone):
        return offset_in("UTC" + zone.upper().lstrip("UTCGMZ"))
    return None


def _offsets_in(zone: str, cells: Cells, clock: pl.Series, local: pl.Series) -> pl.Series | int:
    if (fixed := _fixed_offset(zone)) is not None:
        return 1000 * fixed
    # The hour that repeats when clocks go back is told apart by the order of the rows.
    first, second = (
        clock.cast(pl.Datetime("ms")).dt.replace_time_zone(zone, ambiguous=way, non_existent="null")
        for way in ("earliest", "latest")
    )
    cells.refuse(local & first.is_null(), f"does not exist in {zone}. Check --timezone.")
    early, late = first.dt.epoch("ms"), second.dt.epoch("ms")
    step = early.diff().median()
    expected = early.shift() + step
    use_late = ((late - expected).abs() < (early - expected).abs()).fill_null(False)
    return clock - late.zip_with(use_late, early)


def _as_numbers(values: pl.Series) -> pl.Series | None:
    """Return the column as numbers, if that is what its first cell is."""
    if values.dtype.is_numeric():
        return values.cast(pl.Float64)
    values = values.cast(pl.String)
    if not re.fullmatch(r"[\s\"']*\d[\d\s,.'’]*([eE]\+?\d+)?[\s\"']*", str(values[0])):
        return None
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        text = clean_text(values)
        grouped = text.str.contains(r"^\d{1,3}([\s,.'’]\d{3}){3,}$").fill_null(False)
        text = text.str.replace_all(r"\D", "").zip_with(grouped, text.str.replace(",", "."))
        numbers = text.cast(pl.Float64, strict=False)
    return None if numbers[0] is None else numbers


def _from_numbers(numbers: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Read epoch seconds, ms, µs or ns by their size, or a spreadsheet's days, which are local."""
    value = pl.first().cast(pl.Float64)
    days = value < 1e5
    ms = (
        pl.when(days).then(((value - _SPREADSHEET_EPOCH_DAY) * DAY).round() * 1e3)
        .when(value < 1e11).then(value * 1e3)
        .when(value < 1e14).then(value)
        .when(value < 1e17).then(value / 1e3)
        .otherwise(value / 1e6)
    )  # fmt: skip
    table = numbers.to_frame().select(
        clock=ms.round().cast(pl.Int64, strict=False),
        offset=pl.when(~days).then(pl.lit(0, pl.Int64)),
    )
    return table["clock"], table["offset"]


def _from_text(cells: Cells) -> tuple[pl.Series, pl.Series | None]:
    """Return the wall clock in ms, and its offset from UTC where the text gives one."""
    text = cells.values.cast(pl.String)
    if iso := re.fullmatch(r"\d{4}-\d\d-\d\d([ T])[\d:.]{8,}(Z|\+00:00|)", text[0] or ""):
        form = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f{iso[2]}"
        times = text.str.to_datetime(form, time_unit="ms", strict=False, cache=False)
        if not times.has_nulls():
            return times.to_physical(), None if iso[2] else _no_offsets(len(text))

    parts = _parts(text)
    hour, minute = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    half = pl.col("half").str.to_lowercase()
    on_dial = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    valid = (hour < 24) & (minute < 60) & (second < 60)
    seconds = pl.when(valid).then(3600 * on_dial + 60 * minute + second)
    within_day = parts.select((1000 * seconds).round().cast(pl.Int64)).to_series()
    zones = {zone: _fixed_offset(zone) for zone in parts["zone"].drop_nulls().unique()}
    offset = parts["zone"].replace_strict(zones, default=None, return_dtype=pl.Int64)
    cells.refuse(parts["zone"].is_not_null() & offset.is_null(), "has no real offset. Correct it.")
    return _dates(cells, parts["date"]).dt.epoch("ms") + within_day, 1000 * offset


def _parts(text: pl.Series) -> pl.DataFrame:
    return clean_text(text).str.replace_all(r"\s+", " ").str.extract_groups(_STAMP).struct.unnest()


def _dates(cells: Cells, text: pl.Series) -> pl.Series:
    """Return the dates, read day first or month first as only one of those fits the column."""
    day_first, month_first = _both_ways(text)
    if day_first.null_count() != month_first.null_count():
        return min(day_first, month_first, key=pl.Series.null_count)
    if day_first.has_nulls() or day_first.equals(month_first):
        return day_first
    for values in cells.whole_column():
        by_day, by_month = _both_ways(_parts(values)["date"].unique())
        if by_day.null_count() != by_month.null_count():
            return day_first if by_day.null_count() < by_month.null_count() else month_first
    cells.refuse(
        day_first != month_first,
        "can be read day first or month first, like all the dates. Write them as 2026-10-01.",
    )
    return day_first


def _both_ways(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    text = text.str.replace_all(r"[^\p{L}\d]+|[年月日]", "-").str.strip_chars("-")

    def read(forms: tuple[str, ...]) -> pl.Series:
        dates = (pl.first().str.to_date(form, strict=False) for form in (*_PLAIN_DATES, *forms))
        # %Y also takes two digits, as a year of the first century.
        real = (pl.when(date.dt.year() > 1000).then(date) for date in dates)
        return text.to_frame().select(pl.coalesce(real)).to_series()

    return read(_EITHER_WAY[0]), read(_EITHER_WAY[1])
