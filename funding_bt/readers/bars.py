"""Premium bars in a user's table: their width, when they close, and whether they are prices."""

from pathlib import PurePath

import numpy as np
import polars as pl

from funding_bt.errors import InputError
from funding_bt.market.stamps import EARLY_MS, SAMPLE_LEAD_MS
from funding_bt.market.tables import place
from funding_bt.mechanism.terms import DatedRules
from funding_bt.mechanism.venue import Venue
from funding_bt.times import HOUR, MINUTE, format_duration

_LARGEST_TYPICAL_PREMIUM = 0.05
_WIDTH_UNIT_MS = 5000  # venues sample every five seconds at most
_SAME_SPACINGS_FOR_A_WIDTH = 12


def looks_like_prices(close: pl.Series, volume: pl.Series | None, source: str) -> bool:
    """A cheap coin's price is as small as a premium, but it is never negative, and it trades."""
    if np.median(np.abs(close.to_numpy())) > _LARGEST_TYPICAL_PREMIUM:
        return True
    if (close <= 0).any():
        return False
    called_premium = "premium" in PurePath(source).name.lower() or "premiumIndex" in source
    return not called_premium or (volume is not None and bool((volume > 0).any()))


def published_premiums(venue: Venue, symbol: str, settlements: pl.DataFrame) -> pl.DataFrame:
    """The premiums that come with settled rates, as bars that close at their settlement."""
    rows = settlements.filter(pl.col("premium").is_finite()).sort("stamp")
    stamp = rows["stamp"].to_physical().to_numpy()
    time = (stamp + EARLY_MS) // (1000 * HOUR) * HOUR
    width = DatedRules(venue, symbol, time).values("hours", 1) * HOUR
    bars = rows.with_columns(stamp=pl.Series(time * 1000), width=pl.Series(width))
    return bars.filter(stamp - time * 1000 <= 1000 * venue.late_seconds)


def closing_stamps(rows: pl.DataFrame, venue: Venue, *, samples: bool) -> tuple[pl.DataFrame, str]:
    """One contract's bars with their `width` and `stamp` at the close, and how that was found.

    A stamp is taken as the bar's open, as a bar read that way can never be seen too early. The
    exceptions are a `close_time`, and `samples` on the grid of a venue that stamps them as known.
    """
    stamp = rows["stamp"].dt.epoch("ms")
    if "close_time" in rows.columns:
        close = rows["close_time"].dt.epoch("ms")
        stated = ((close - stamp) / _WIDTH_UNIT_MS).round().cast(pl.Int64) * _WIDTH_UNIT_MS
        if (stated > 0).all():
            return rows.with_columns(stamp=stamp + stated, width=stated // 1000), "open"
        return rows.with_columns(stamp=close, width=_width_from_spacing(rows, close)), "close"
    width = _width_from_spacing(rows, stamp)
    if not (samples and venue.premium_known_at_stamp and width == venue.bar_seconds):
        return rows.with_columns(stamp=stamp + 1000 * width, width=width), "open"
    if venue.premium_with_rate:
        return published_premiums(venue, "", rows), "close"
    minute = (stamp + SAMPLE_LEAD_MS) // (1000 * MINUTE) * (1000 * MINUTE)
    if (minute != stamp).any():
        # Of a minute's samples the last stands. Two with the same stamp must still agree.
        latest = pl.col("stamp") == pl.col("stamp").max().over("minute")
        rows = rows.with_columns(minute=minute).filter(latest).with_columns(stamp="minute")
    return rows.with_columns(width=width), "close"


def _width_from_spacing(rows: pl.DataFrame, stamp: pl.Series) -> int:
    steps = stamp.diff()[1:]
    if len(steps) and steps[0] > 0 and steps[0] % _WIDTH_UNIT_MS == 0 and (steps == steps[0]).all():
        return int(steps[0]) // 1000
    units = (stamp.sort().diff().drop_nulls() / _WIDTH_UNIT_MS).round()
    spacing = (units.filter(units > 0) * _WIDTH_UNIT_MS // 1000).cast(pl.Int64)
    if spacing.is_empty():
        raise InputError(
            f"{place(rows, 0)}: the width of these bars cannot be told from their times. "
            "Give several bars, at least 5 s apart, or add a close_time column."
        )
    width = int(spacing.mode().sort()[0])
    spells = spacing.rle().struct.unnest()
    other = spells.filter(pl.col("value") != width, pl.col("len") >= _SAME_SPACINGS_FOR_A_WIDTH)
    if not other.is_empty():
        raise InputError(
            f"{rows['source'][0]} mixes {format_duration(width)} bars with "
            f"{format_duration(other['value'][0])} bars. Keep each width in a file of its own."
        )
    return width
