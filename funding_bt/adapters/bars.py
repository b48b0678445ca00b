"""Premium bars in a user's table: their width, when they close, and whether they are prices."""

from pathlib import PurePath

import numpy as np
import polars as pl

from funding_bt.errors import InputError
from funding_bt.market.tables import TIMESTAMP, place
from funding_bt.times import format_duration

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


def closing_stamps(rows: pl.DataFrame, *, at_close: bool) -> pl.DataFrame:
    """One contract's bars with their `width`, and `stamp` moved to the close.

    A stamp is taken as the bar's open unless `at_close` or a `close_time` says otherwise: read
    that way, a bar can never be seen before it has closed.
    """
    stamp = rows["stamp"].dt.epoch("ms")
    if "close_time" in rows.columns:
        close = rows["close_time"].dt.epoch("ms")
        stated = ((close - stamp) / _WIDTH_UNIT_MS).round() * _WIDTH_UNIT_MS // 1000
        if (stated > 0).all():
            return rows.with_columns(stamp=(stamp + 1000 * stated).cast(TIMESTAMP), width=stated)
        stamp, at_close = close, True
    width = _width_from_spacing(rows, stamp)
    closes = stamp if at_close else stamp + 1000 * width
    return rows.with_columns(stamp=closes.cast(TIMESTAMP), width=width)


def _width_from_spacing(rows: pl.DataFrame, stamp: pl.Series) -> int:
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
