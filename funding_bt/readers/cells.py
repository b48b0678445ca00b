"""Numbers and times as people and programs write them."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import polars as pl

from funding_bt.errors import InputError
from funding_bt.market.tables import TIMESTAMP
from funding_bt.readers.columns import offset_in, unit_in
from funding_bt.times import DAY, parse_time

UNITS = {"fraction": 1.0, "percent": 100.0, "bp": 1e4}

_BLANKS = ["", "-", "--", "nan", "null", "none", "na", "n/a", "#n/a", "nat"]
_EARLIEST_MS, _LATEST_MS = (1000 * parse_time(day) for day in ("2010-01-01", "2100-01-01"))
_SPREADSHEET_EPOCH_DAY = 25569

_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<date>.+?)"
    r"(?:(?:T|,? +)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?<half>[ap]m)? ?(?<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)?)?$"
)
_PLAIN_DATES = ("%Y-%m-%d", "%Y%m%d", "%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y")
_EITHER_WAY = (("%d-%m-%Y", "%d-%m-%y"), ("%m-%d-%Y", "%m-%d-%y"))


@dataclass(frozen=True)
class Cells:
    """One column, with the source and row numbers that an error about a cell must name."""

    values: pl.Series
    rows: pl.Series
    source: str

    def refuse(self, bad: pl.Series, problem: str) -> None:
        """Raise for the first cell marked `bad`, if there is one."""
        if bad.any():
            first = int(bad.arg_true()[0])
            cell = self.values[first]
            shown = "an empty cell" if cell is None else repr(str(cell)[:60])
            raise InputError(
                f"{self.source}, row {self.rows[first]}: {shown} in column "
                f"{self.values.name!r} {problem}"
            )


def clean_text(values: pl.Series) -> pl.Series:
    """Text without padding or stray quotes, and null for the usual spellings of nothing."""
    text = values.cast(pl.String).str.strip_chars().str.strip_chars("\"'")
    return text.set(text.str.to_lowercase().is_in(_BLANKS), None)


def parse_numbers(cells: Cells, unit: str | None = None) -> pl.Series:
    """Fractions, with null for a blank. The unit is the cell's, else the column's, else `unit`."""
    values = cells.values
    if values.dtype == pl.Float32:
        values = values.cast(pl.String)  # the shortest decimal is the number that was saved
    if not (values.dtype.is_numeric() or values.dtype in (pl.String, pl.Null)):
        cells.refuse(values.is_not_null(), "is not a number. Store it as one.")
    numbers = values.cast(pl.Float64, strict=False)
    divisor: pl.Series | float = UNITS[unit_in(values.name) or unit or "fraction"]
    if numbers.null_count() > values.null_count():
        text = clean_text(values).str.replace_all(r"\s", "").str.replace_all("[−–]", "-")
        text = text.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(.*\d)-$", "-$1")
        numbers = text.str.strip_suffix("%").str.replace(",", ".").cast(pl.Float64, strict=False)
        cells.refuse(
            numbers.is_null() & text.is_not_null(), "is not a number. Correct or clear it."
        )
        divisor = text.str.ends_with("%").replace_strict({True: 100.0}, default=divisor)
    cells.refuse(numbers.is_infinite(), "is not finite. Correct or clear it.")
    numbers = numbers.fill_nan(None)
    # Rounding undoes the float error of dividing, so that 0.0100% is exactly 0.0001.
    return numbers if isinstance(divisor, float) and divisor == 1 else (numbers / divisor).round(16)


def check_zone(zone: str) -> None:
    try:
        if _fixed_offset(zone) is None:
            ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        raise InputError(
            f"Unknown time zone {zone!r}. Give a name such as Europe/Istanbul, or UTC+3."
        ) from None


def parse_times(cells: Cells, zone: str | None) -> tuple[pl.Series, bool]:
    """UTC timestamps, and whether UTC was only assumed. `zone` applies to times without one."""
    values = cells.values
    if values.dtype == pl.Date or isinstance(values.dtype, pl.Datetime):
        naive = getattr(values.dtype, "time_zone", None) is None
        clock = values.dt.epoch("ms")
        offset = pl.repeat(None if naive else 0, len(values), dtype=pl.Int64, eager=True)
    elif (numbers := _as_numbers(values)) is not None:
        clock, offset = _from_numbers(numbers)
    else:
        clock, offset = _from_text(cells)
    cells.refuse(clock.is_null(), "is not a time. Write it as 2026-10-01 08:00:00, or in epoch ms.")
    outside = ~clock.is_between(_EARLIEST_MS, _LATEST_MS)
    cells.refuse(outside, "is not a time from 2010 to 2099. Correct it or remove the row.")

    assumed = offset.has_nulls()
    if assumed:
        declared = offset_in(values.name)
        local = _offsets_of(cells, clock, offset.is_null(), zone or "UTC")
        offset = offset.fill_null(local if declared is None else 1000 * declared)
        assumed = zone is None and declared is None
    return (clock - offset).cast(TIMESTAMP), assumed


def _fixed_offset(zone: str) -> int | None:
    if re.fullmatch(r"(?i)(UTC|GMT)?[+-](0?\d|1[0-4])(:?[0-5]\d)?|UTC|GMT|Z", zone):
        return offset_in("UTC" + zone.upper().lstrip("UTCGMZ"))
    return None


def _offsets_of(cells: Cells, clock: pl.Series, naive: pl.Series, zone: str) -> pl.Series | int:
    if (fixed := _fixed_offset(zone)) is not None:
        return 1000 * fixed
    # The hour that repeats when clocks go back is told apart by the order of the rows.
    first, second = (
        clock.cast(pl.Datetime("ms")).dt.replace_time_zone(zone, ambiguous=way, non_existent="null")
        for way in ("earliest", "latest")
    )
    cells.refuse(naive & first.is_null(), f"does not exist in {zone}. Check --timezone.")
    early, late = first.dt.epoch("ms"), second.dt.epoch("ms")
    step = early.diff().median()
    expected = early.shift() + step
    use_late = ((late - expected).abs() < (early - expected).abs()).fill_null(False)
    return clock - late.zip_with(use_late, early)


def _as_numbers(values: pl.Series) -> pl.Series | None:
    """The column as numbers, if that is what its first cell is."""
    if values.dtype.is_numeric():
        return values.cast(pl.Float64).fill_nan(None)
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
    """Epoch seconds, ms, µs or ns by their size, or a spreadsheet's days, which have no zone."""
    value = pl.first()
    if not numbers.has_nulls() and numbers.is_between(1e11, 1e14, closed="left").all():
        return numbers.cast(pl.Int64), pl.zeros(len(numbers), pl.Int64, eager=True)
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


def _from_text(cells: Cells) -> tuple[pl.Series, pl.Series]:
    """The wall clock in ms, and its offset from UTC where the text gives one."""
    text = cells.values.cast(pl.String)
    if iso := re.fullmatch(r"\d{4}-\d\d-\d\d([ T])[\d:.]{8,}(Z|\+00:00|)", text[0] or ""):
        form = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f{iso[2]}"
        times = text.str.to_datetime(form, time_unit="ms", strict=False, cache=False)
        if not times.has_nulls():
            offset = pl.repeat(0 if iso[2] else None, len(text), dtype=pl.Int64, eager=True)
            return times.dt.epoch("ms"), offset

    parts = clean_text(text).str.replace_all(r"\s+", " ").str.extract_groups(_STAMP).struct.unnest()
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


def _dates(cells: Cells, text: pl.Series) -> pl.Series:
    text = text.str.replace_all(r"[^\p{L}\d]+|[年月日]", "-").str.strip_chars("-")

    def read(forms: tuple[str, ...]) -> pl.Series:
        dates = (pl.first().str.to_date(form, strict=False) for form in (*_PLAIN_DATES, *forms))
        # %Y also takes two digits, as a year of the first century.
        real = (pl.when(date.dt.year() > 1000).then(date) for date in dates)
        return text.to_frame().select(pl.coalesce(real)).to_series()

    day_first, month_first = map(read, _EITHER_WAY)
    if day_first.null_count() == month_first.null_count() == 0:
        cells.refuse(
            day_first != month_first,
            "can be read day first or month first, like all the dates. Write them as 2026-10-01.",
        )
    return min(day_first, month_first, key=pl.Series.null_count)
