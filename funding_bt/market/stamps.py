"""Putting rows on their time grid: late stamps, order, duplicates and conflicts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from funding_bt.arrays import Ints
from funding_bt.errors import InputError, counted
from funding_bt.market.tables import Contract, place
from funding_bt.mechanism.venue import Venue
from funding_bt.times import HOUR, MINUTE, format_duration, format_time

EARLY_MS = 1000  # spreadsheets store times as floats, which can fall just short of the hour
BAR_LATE_SECONDS = 5
SAMPLE_LEAD_MS = 1000 * (MINUTE - BAR_LATE_SECONDS)  # a later sample is the next minute's
MOST_SHARE_LEFT_OUT = 0.2  # beyond this the fault is the file's, not a few rows'


@dataclass(frozen=True)
class Grid:
    """Where rows belong: on multiples of `step` seconds, at most `late` seconds after one."""

    step: int
    late: int
    column: str
    same_within: float


def same_within(venue: Venue) -> float:
    """Values this close agree: the venue rounds them, and files often keep 8 decimals."""
    return 0.51 * max(venue.rounding, 1e-8)


def align_settlements(contract: Contract, notes: list[str]) -> tuple[pl.DataFrame, Ints]:
    grid = Grid(HOUR, contract.venue.late_seconds, "rate", same_within(contract.venue))
    return _align(contract.settlements, grid, contract.symbol, notes)


def align_premiums(
    contract: Contract, notes: list[str]
) -> Iterator[tuple[int, pl.DataFrame, Ints]]:
    """The bars of each width, finest first, with their closes."""
    premiums = contract.premiums
    held = premiums["width"]
    widths = [held[0]] if len(held) and held.min() == held.max() else sorted(held.unique())
    for width in widths:
        rows = premiums if len(widths) == 1 else premiums.filter(pl.col("width") == width)
        grid = Grid(width, BAR_LATE_SECONDS, "premium", same_within(contract.venue))
        rows, close = _align(rows, grid, contract.symbol, notes)
        if len(close):
            yield width, rows, close


def _align(
    table: pl.DataFrame, grid: Grid, symbol: str, notes: list[str]
) -> tuple[pl.DataFrame, Ints]:
    """One row for each grid time, ascending, and those times in seconds.

    A row off the grid is left out, not moved. So are rows that disagree about one time: nothing
    says which is right. Both are reported in `notes`, and are errors when they are many.
    """
    stamp = table["stamp"].to_physical().to_numpy()
    time = (stamp + EARLY_MS) // (grid.step * 1000) * grid.step
    off = stamp - time * 1000 > grid.late * 1000
    if off.any():
        first = int(off.argmax())
        problem = (
            f"{place(table, first)}: {symbol} is stamped {format_time(stamp[first] / 1000)} UTC, "
            f"more than {format_duration(grid.late)} off the {format_duration(grid.step)} grid"
        )
        cure = "Give --timezone if the times are local, and keep only settled rates and whole bars."
        _leave_out(problem, cure, int(off.sum()), len(time), notes)
        table, time = table.filter(~off), time[~off]
    if (time[1:] > time[:-1]).all():
        return table, time

    # Among equal times the fullest row comes first, so the order of the files does not matter.
    value = table[grid.column].to_numpy()
    blanks = table.select(pl.sum_horizontal(pl.all().is_null())).to_series().to_numpy()
    order = np.lexsort((value, blanks, value == value.round(8), time))
    table, time, value = table[order], time[order], value[order]
    repeat = np.append(False, time[1:] == time[:-1])
    clash = np.flatnonzero(repeat[1:] & (np.abs(np.diff(value)) > grid.same_within))
    disputed = np.unique(time[clash])
    if len(clash):
        first = clash[0]
        problem = (
            f"{place(table, first)}: the {grid.column} of {symbol} at {format_time(time[first])}, "
            f"{value[first]:.10g}, is in conflict with {value[first + 1]:.10g} "
            f"in {place(table, first + 1)}"
        )
        cure = "Pass one venue's data, with one value for each contract and time."
        _leave_out(problem, cure, len(disputed), int((~repeat).sum()), notes)
    keep = ~repeat & ~np.isin(time, disputed)
    return table.filter(keep), time[keep]


def _leave_out(problem: str, cure: str, bad: int, total: int, notes: list[str]) -> None:
    if bad > max(1, MOST_SHARE_LEFT_OUT * total):
        raise InputError(f"{problem}; {bad:,} of {total:,} times are like it. {cure}")
    notes.append(f"{problem}. Left out {counted(bad, 'such time')}.")
