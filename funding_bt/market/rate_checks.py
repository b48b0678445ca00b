"""Refusing rates that are well formed but cannot be settlements: another unit, or filler rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.errors import InputError
from funding_bt.market.series import Series
from funding_bt.market.tables import place
from funding_bt.mechanism.terms import DatedRules
from funding_bt.mechanism.transform import Transform
from funding_bt.times import HOUR, HOURS_A_YEAR

LARGEST_RATE = 0.1  # no venue's cap comes near

_FEWEST_TO_JUDGE = 3
_TELLTALE_SHARE = 0.03
_MOST_SHARE_BEYOND_CAP = 0.3
_LASTING_HOURS, _MOST_LASTING_MEDIAN = 14 * 24, 0.0025  # wild contracts reach a median of 0.001

# A quiet spell in percent has a median of 10 to 40 bp, and real rates are mostly under 5 bp.
_LARGE, _VERY_LARGE = 0.0005, 0.001
_MOST_POSITIVE_MEDIAN = 0.0022  # the highest of 30 real settlements in a row is 0.002
_FEWEST_TO_JUDGE_DIGITS, _FEWEST_TO_JUDGE_SIZE = 6, 20

_FILL_BITS = 14  # a real contract looks filled by chance less than once in 2**14

_UNIT_CURE = "Say what they are with `--unit percent`, `--unit bp` or `--unit fraction`."


def annualised(rate: Floats, hours: Ints) -> Floats:
    """Return the simple rate for 365 days."""
    return rate * HOURS_A_YEAR / hours


def check_unit(series: Series, table: pl.DataFrame, *, unit_declared: bool) -> None:
    """Refuse rates that are not fractions for one interval. `table` holds the series' rows."""
    size = np.abs(series.rate)
    signs = [(size > LARGEST_RATE, "which no venue allows. Correct the row, or check --unit.")]
    if not unit_declared:
        g = DatedRules(series.venue, series.symbol, series.time).terms(series.hours).transform
        # Files may differ in their unit, so judge each. Small ones show theirs only together.
        source = table["source"].to_physical().to_numpy()
        groupings = [np.zeros(len(source), np.int64)]
        if source.min() != source.max():
            groupings.insert(0, np.unique(source, return_inverse=True)[1])
        signs[:0] = (sign for group in groupings for sign in _signs_of_unit(series, g, group))
    for rows, problem in signs:
        if rows.any():
            first = int(rows.argmax())
            paid = f"{series.symbol} pays {series.rate[first]:g}"
            raise InputError(f"{place(table, first)}: {paid}, {problem}")


def _signs_of_unit(series: Series, g: Transform, group: Ints) -> Iterator[tuple[Bools, str]]:
    """Yield the rows that show each sign of a wrong unit within their `group`, and the message.

    Size alone proves little, as −0.02 can be a real rate. The surest signs come from the interest
    rate, which real contracts pay again and again.
    """
    rate, size = series.rate, np.abs(series.rate)
    hundredfold_flat = 100 * np.abs(g.flat[g.flat != 0]).min(initial=1)
    if size.max() < 0.99 * min(_LARGE, hundredfold_flat, g.cap.min()):
        return

    def count(rows: Bools | Ints) -> Ints:
        return np.bincount(group, rows)

    def shown(rows: Bools, guilty_groups: Bools) -> Bools:
        return rows & guilty_groups[group] if guilty_groups.any() else guilty_groups

    def matches(value: Floats) -> Bools:
        return np.asarray(np.abs(rate - value) < 1e-4 * np.abs(value))

    total, paid = np.bincount(group), count(rate != 0)
    on_flat = np.abs(rate - g.flat) <= g.tolerance
    flats = count(on_flat)
    yearly, for_a_year = annualised(g.flat, series.hours), "Give the rate for one interval."
    in_percent = matches(100 * g.flat)
    # Many of Hyperliquid's builder markets pay half the usual rate.
    halved_in_percent = matches(50 * g.flat) & (series.hours == 1)
    # Percentages hit the true flat now and then too, by chance.
    enough = np.maximum(np.maximum(_TELLTALE_SHARE * total, 2 * flats), _FEWEST_TO_JUDGE)
    for alike, advice in (
        (in_percent | halved_in_percent, f"in percent. {_UNIT_CURE}"),
        (matches(1e4 * g.flat), f"in basis points. {_UNIT_CURE}"),
        (matches(yearly), f"for a year. {for_a_year}"),
        (matches(100 * yearly), f"for a year. {for_a_year}"),
    ):
        problem = f"like many rows: that is the interest rate {advice}"
        yield shown(alike, count(alike) >= enough), problem

    beyond = size > g.cap + g.tolerance
    many = np.maximum(_FEWEST_TO_JUDGE, _MOST_SHARE_BEYOND_CAP * (total - flats))
    problem = f"beyond its cap like many rows, so these may not be fractions. {_UNIT_CURE}"
    yield shown(beyond, count(beyond) >= many), problem

    large = size > _LARGE
    mostly_large = count(large) > paid / 2
    if not mostly_large.any():
        return
    huge = size > _MOST_LASTING_MEDIAN
    lasting = (count(huge) > paid / 2) & (count(series.hours * (rate != 0)) >= _LASTING_HOURS)
    yield (
        shown(huge, lasting),
        f"and for weeks it pays far more than real contracts do. {_UNIT_CURE}",
    )

    # What is left is a quiet spell in percent: large, and never at the interest rate.
    # An interest of zero is the same in every unit, so it clears nothing.
    suspect = mostly_large & (count(on_flat & (rate != 0)) == 0) & (paid >= _FEWEST_TO_JUDGE_DIGITS)
    places = min(series.venue.decimals, 8) - 2
    two_short = (count(_has_more_places(rate, places)) == 0) & (
        count(_has_more_places(rate, places - 1)) > paid / 2
    )
    problem = (
        f"and all its rates are large and two decimals short, as percentages are. {_UNIT_CURE}"
    )
    yield shown(large, suspect & two_short), problem

    suspect &= (flats == 0) & (paid >= _FEWEST_TO_JUDGE_SIZE)
    problem = f"which is the interest rate in percent, and it never pays the true one. {_UNIT_CURE}"
    yield shown(in_percent, suspect), problem

    # To go from a large positive rate to a negative one, a premium must cross the dead zone.
    crossings = count(np.append(False, rate[1:] * rate[:-1] < 0) & (g.dead_zone > 0))
    swings = (crossings >= 3) & (count(rate > _LARGE) >= paid / 8)
    swings &= count(size > _VERY_LARGE) > paid / 2
    high = count(rate > _MOST_POSITIVE_MEDIAN) > paid / 2
    problem = f"and its rates stay that large without once being the interest rate. {_UNIT_CURE}"
    yield shown(large, suspect & (swings | high)), problem


def _has_more_places(rate: Floats, places: int) -> Bools:
    scaled = rate * 10.0**places
    return np.asarray(np.abs(scaled - scaled.round()) > 1e-3)


def check_not_filled(series: Series, table: pl.DataFrame) -> None:
    """Refuse settlements that were resampled to a finer grid, with repeats or zeros between.

    The sign is a run of news (a changed rate, or one that is not zero) that always comes a whole
    number of longer intervals apart. A contract that sits at one rate has no news, and passes.
    """
    rate, shortest = series.rate, series.hours.min()
    longer = [hours for hours in (8, 4, 2) if hours > shortest]
    repeats = (rate[1:] != rate[:-1]).nonzero()[0] + 1
    fills = {"the same rate repeated": repeats, "zeros": rate.nonzero()[0]} if longer else {}
    for filler, news in reversed(fills.items()):
        rows_apart = news[1:] - news[:-1]
        needed = _FILL_BITS + np.log2(len(news) + 1)
        # Each piece of news gives three bits at most, and none if it is in the next row.
        if 3 * np.count_nonzero(rows_apart > 1) < needed:
            continue
        hours_apart = np.diff(series.time[news]) // HOUR
        for hours in longer:
            rows_an_interval = hours * rows_apart / hours_apart
            on_grid = (hours_apart % hours == 0) & (rows_an_interval > 1)
            run = np.cumsum(~on_grid)
            bits = np.bincount(run, on_grid * np.log2(rows_an_interval))
            if bits.max() >= needed:
                first = news[(on_grid & (run == bits.argmax())).argmax()]
                raise InputError(
                    f"{place(table, first)}: {series.symbol} has a new rate only every {hours}h, "
                    f"and the rows between are filled with {filler}. They are not settlements. "
                    f"Keep only the row at each settlement, one every {hours}h."
                )
