"""From a contract's raw tables to the series that can be backtested."""

from itertools import pairwise

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.errors import counted
from funding_bt.market.intervals import find_intervals
from funding_bt.market.plausibility import check_premiums, check_rates
from funding_bt.market.series import Series
from funding_bt.market.stamps import Grid, align
from funding_bt.market.tables import Contract
from funding_bt.mechanism.kernel import Bars
from funding_bt.mechanism.terms import Timetable
from funding_bt.times import DAY, HOUR, format_duration

RELISTING_SILENCE = 90 * DAY
DEAD_ZEROS = 24
BAR_LATE_SECONDS = 5


def validate(contract: Contract, notes: list[str]) -> list[Series]:
    """The contract's lives, oldest first. What is left out is reported in `notes`.

    A ticker that returns after a delisting or 90 silent days may be another asset, so it starts
    a new series.
    """
    venue, symbol = contract.venue, contract.symbol
    grid = Grid(HOUR, venue.late_seconds, "rate", same_within=venue.rounding / 2)
    table, time = align(contract.settlements, grid, symbol, notes)
    dead = ~Timetable(venue, symbol, time).holds("listed")
    if venue.zero_when_delisted:
        dead |= _all_zero(_floats(table["rate"]), _floats(table["premium"]))
    if dead.any():
        left_out = counted(int(dead.sum()), "settlement")
        notes.append(f"{venue.name} {symbol}: left out {left_out} made while it was delisted.")

    bars = _bars(contract, notes)
    breaks = np.flatnonzero((np.diff(time) > RELISTING_SILENCE) | np.diff(dead)) + 1
    lives = []
    for start, stop in pairwise([0, *breaks.tolist(), len(time)]):
        if start < stop and not dead[start]:
            born = int(time[start - 1]) if start else 0
            lives.append(_life(contract, table[start:stop], time[start:stop], bars, born))
    for life in lives:
        for held in life.bars:
            if (life.hours * HOUR % held.width).all():
                notes.append(
                    f"{venue.name} {symbol}: {format_duration(held.width)} premium bars do not "
                    "divide its funding interval, so no model uses them."
                )
    return lives


def _life(
    contract: Contract, table: pl.DataFrame, time: Ints, bars: list[Bars], born: int
) -> Series:
    venue, timetable = contract.venue, Timetable(contract.venue, contract.symbol, time)
    declared, premium = _floats(table["hours"]), _floats(table["premium"])
    hours, follows = find_intervals(timetable, declared)
    published = ~np.isnan(premium)
    by_width = {}
    for held in bars:
        first = int(np.searchsorted(held.close, born, side="right"))
        by_width[held.width] = Bars(held.width, held.close[first:], held.premium[first:])
    for interval in venue.intervals:
        if (rows := published & (hours == interval)).any():
            by_width[interval * HOUR] = Bars(interval * HOUR, time[rows], premium[rows])
    series = Series(
        venue=venue,
        symbol=contract.symbol,
        time=time,
        rate=_floats(table["rate"]),
        hours=hours,
        follows=follows,
        bars=tuple(by_width[width] for width in sorted(by_width)),
        simulated=contract.simulated,
        hours_inferred=bool((np.isnan(timetable.values("hours")) & (declared != hours)).any()),
    )
    if not contract.simulated:
        check_rates(series, table, unit_declared=contract.unit_declared)
        check_premiums(series, (contract.premiums if bars else table)["source"][0])
    return series


def _bars(contract: Contract, notes: list[str]) -> list[Bars]:
    premiums, bars = contract.premiums, []
    widths = premiums["width"].unique().sort().to_list()
    for width in widths:
        rows = premiums if len(widths) == 1 else premiums.filter(pl.col("width") == width)
        grid = Grid(width, BAR_LATE_SECONDS, "premium", same_within=1e-8)
        rows, close = align(rows, grid, contract.symbol, notes)
        bars.append(Bars(width, close, _floats(rows["premium"])))
    return bars


def _all_zero(rate: Floats, premium: Floats) -> Bools:
    """Rows that show a delisted coin: a zero rate with a zero premium, or a day of bare zeros."""
    bare = (rate == 0) & np.isnan(premium)
    spell = np.cumsum(~bare)
    return np.asarray(
        ((rate == 0) & (premium == 0)) | (bare & (np.bincount(spell, bare)[spell] >= DEAD_ZEROS))
    )


def _floats(column: pl.Series) -> Floats:
    # numba compiles again for read-only arrays.
    return column.to_numpy(writable=True)
