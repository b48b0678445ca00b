"""Refusing tables of rates that are not settlements: running estimates, and daily figures."""

from contextlib import suppress

import numpy as np
import polars as pl

from funding_bt.arrays import Ints
from funding_bt.errors import InputError
from funding_bt.readers.columns import PLAIN_TIMES, SETTLEMENT_TIMES, hours_in, key_of
from funding_bt.readers.table import Batch, Table
from funding_bt.readers.timestamps import parse_times
from funding_bt.times import DAY, HOUR, MINUTE, format_duration

_FEWEST_SPACINGS = 4
_MOST_SHARE_REVISED = 0.2
_CURE = "Fetch or export the settled rates."


def check_not_a_feed(table: Table) -> None:
    """Refuse rates that were recorded before the settlement that they are for."""
    if "received" in table.columns or _recorded_early(table, table.first):
        raise InputError(
            f"{table.raw.source} is a ticker feed: its rates are running estimates, not what was "
            f"paid. {_CURE}"
        )


def _recorded_early(table: Table, batch: Batch) -> bool:
    """Compare when each row was recorded with when its rate is due, if the table gives both."""
    columns = batch.columns
    recorded, due = columns["time"], columns.get("due")
    if key_of(recorded) in SETTLEMENT_TIMES.split():
        plain = (
            name for name in table.roles.columns["time"] if key_of(name) in PLAIN_TIMES.split()
        )
        recorded, due = next(plain, recorded), recorded
    elif due not in (None, recorded) and key_of(columns["rate"]) == "lastfundingrate":
        return True  # Binance's premiumIndex, where this is the estimate despite its name
    if due is None or due == recorded:
        return False
    batch = batch.filter(batch.frame[due].is_not_null() & batch.frame[recorded].is_not_null())
    with suppress(InputError, IndexError):  # a second column of times need not be sound
        seen, local = parse_times(batch.column(recorded), batch.zone)
        settles = parse_times(batch.column(due), batch.zone)[0]
        off_the_hour = (seen // 1000 + MINUTE) % HOUR > 2 * MINUTE
        if not local and np.mean(off_the_hour & (seen < settles)) > 0.5:
            return True
        owners = [batch.frame[columns[role]] for role in ("venue", "symbol") if role in columns]
        rows = pl.DataFrame({"#due": settles, "#seen": seen, "#rate": batch.frame[columns["rate"]]})
        versions = rows.group_by("#due", *owners).agg(pl.col("#seen", "#rate").n_unique())
        revised = (versions["#seen"] > 1) & (versions["#rate"] > 1)
        return revised.sum() > _MOST_SHARE_REVISED * len(revised)
    return False


def check_spacing(stamp: Ints, source: str, symbol: str, column: str | None) -> None:
    """Refuse one contract's rates if no venue settles as often, or as seldom, as they come.

    `column` is the name of their column, unless the user chose it.
    """
    minutes = np.diff(np.sort((stamp + 500 * MINUTE) // (1000 * MINUTE)))
    spacing = np.sort(minutes[minutes > 0]).astype(np.int64) * MINUTE
    if len(spacing) < _FEWEST_SPACINGS:
        return
    usual = int(spacing[len(spacing) // 2])
    # A local day has 23 or 25 hours when the clocks change.
    if spacing[0] >= DAY - HOUR and ((spacing + HOUR) % DAY <= 2 * HOUR).all():
        period = "daily" if usual < 2 * DAY else "weekly or monthly"
        raise InputError(
            f"{source} holds {period} figures, not settlements: {symbol} has at most one rate a "
            f"day. Sums and averages cannot be backtested. {_CURE}"
        )
    if usual <= HOUR // 2 and len(spacing) >= 3 * _FEWEST_SPACINGS:
        raise InputError(
            f"{source} has a rate of {symbol} every {format_duration(usual)}, more often than it "
            f"settles. It is a ticker feed of running estimates, or was filled in. {_CURE}"
        )
    if (hours := column and hours_in(column)) and abs(usual - hours * HOUR) > MINUTE:
        raise InputError(
            f"{source}: {symbol} settles every {format_duration(usual)}, so {column!r} is scaled "
            f"to {hours} hours. Give the rates as they were paid. If these are, say so with "
            f"`--column rate={column}`."
        )
