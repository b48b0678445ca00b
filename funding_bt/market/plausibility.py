"""Catching data that is well formed but cannot be what it is offered as."""

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.errors import InputError
from funding_bt.market.series import Series
from funding_bt.market.tables import place
from funding_bt.mechanism.kernel import integrate
from funding_bt.mechanism.terms import DatedRules
from funding_bt.times import DAY, HOUR, HOURS_A_YEAR

LARGEST_RATE = 0.1  # no venue's cap comes near
_FEWEST_TO_JUDGE = 3
_TELLTALE_SHARE = 0.03
_MOST_SHARE_BEYOND_CAP = 0.3
_LASTING_HOURS, _MOST_LASTING_MEDIAN = 14 * 24, 0.0025  # wild contracts reach a median of 0.001
_MOST_REBUILD_ERROR = 0.002
_SHIFT_MARGIN, _FEWEST_TO_SHIFT, _SHIFT_SAMPLE = 2, 20, 150

_UNIT_CURE = "Say what they are with --unit percent, --unit bp or --unit fraction."


def annualised(rate: Floats, hours: Ints) -> Floats:
    """The simple rate for 365 days."""
    return rate * HOURS_A_YEAR / hours


def check_rates(series: Series, table: pl.DataFrame, *, unit_declared: bool) -> None:
    """Refuse rates in another unit. `table` holds the rows of the series.

    Size alone proves nothing, as −0.02 can be a real rate. What gives a unit away is a multiple
    of the interest rate that is commoner than the rate itself, many rates beyond the cap, or a huge
    median that lasts.
    """
    rate = series.rate
    g = DatedRules(series.venue, series.symbol, series.time).terms(series.hours).transform

    def refuse(rows: Bools, problem: str) -> InputError:
        first = int(rows.argmax())
        return InputError(f"{place(table, first)}: {series.symbol} pays {rate[first]:g}, {problem}")

    if not unit_declared:
        yearly, per_interval = annualised(g.flat, series.hours), "Give the rate for one interval."
        disguises = (
            (100 * g.flat, f"in percent. {_UNIT_CURE}"),
            (1e4 * g.flat, f"in basis points. {_UNIT_CURE}"),
            (yearly, f"for a year. {per_interval}"),
            (100 * yearly, f"for a year. {per_interval}"),
        )
        source = table["source"].to_physical().to_numpy()
        on_flat = np.abs(rate - g.flat) <= g.tolerance
        beyond = np.abs(rate) > g.cap + g.tolerance
        for rows in (source == code for code in np.unique(source)):
            size, flats = rows.sum(), (on_flat & rows).sum()
            for disguised, advice in disguises:
                alike = rows & (np.abs(rate - disguised) < 1e-4 * np.abs(disguised))
                # Percentages hit the true flat now and then too, by chance.
                if alike.sum() >= max(_FEWEST_TO_JUDGE, _TELLTALE_SHARE * size, 2 * flats):
                    raise refuse(alike, f"like many rows: that is the interest rate {advice}")
            many = max(_FEWEST_TO_JUDGE, _MOST_SHARE_BEYOND_CAP * (size - flats))
            if (beyond & rows).sum() >= many:
                problem = "beyond its cap like many rows, so these may not be fractions."
                raise refuse(beyond & rows, f"{problem} {_UNIT_CURE}")
            paid = rows & (rate != 0)
            lasting = series.hours[paid].sum() >= _LASTING_HOURS
            if lasting and np.median(np.abs(rate[paid])) > _MOST_LASTING_MEDIAN:
                problem = "and for weeks it pays far more than real contracts do."
                raise refuse(np.abs(rate) * paid > _MOST_LASTING_MEDIAN, f"{problem} {_UNIT_CURE}")
    if (impossible := np.abs(rate) > LARGEST_RATE).any():
        raise refuse(impossible, "which no venue allows. Correct the row, or check --unit.")


def check_premiums(series: Series, source: str) -> None:
    """Refuse premiums that are nowhere near explaining the rates, or do so at other times."""
    errors = series.rebuild_errors()[~np.isnan(series.integrals)]
    error = np.median(np.abs(errors)) if len(errors) else 0
    if error > max(_MOST_REBUILD_ERROR, 5 * float(np.median(np.abs(series.rate)))):
        raise InputError(
            f"{source}: the premiums of {series.symbol} miss its settled rates by a median of "
            f"{error * 1e4:,.0f} bp under the rules of {series.venue.name}. "
            "Give this contract's own premium index as fractions, or leave the premiums out."
        )
    if shift := _better_shift(series):
        raise InputError(
            f"{source}: the premiums of {series.symbol} explain its rates only when moved by "
            f"{shift:+d} hours, so the two are in different time zones. Convert one of them, or "
            "import each with its own --timezone."
        )


def _better_shift(series: Series) -> int:
    """Whole hours by which moving the bars fits the rates far better; else 0.

    Bars stamped too early would show a model its target.
    """
    bars, terms = series.bars[0], series.terms
    rows = np.flatnonzero(~np.isnan(series.integrals))
    least, greatest = terms.transform.take(rows).invert(series.rate[rows])
    rows = rows[least == greatest][_SHIFT_MARGIN:-_SHIFT_MARGIN][:_SHIFT_SAMPLE]  # off the flats
    if len(rows) < _FEWEST_TO_SHIFT:
        return 0
    time, own = series.time[rows], terms.take(rows)

    def error(shift: int) -> float:
        moved = time - shift * HOUR
        near = bars.between(int(moved[0]) - DAY, int(moved[-1]))
        integrals = integrate(
            near, moved, series.hours[rows], own.linear, series.venue.sample_seconds
        )
        errors = np.abs(own.transform.apply(integrals) - series.rate[rows])
        return float(np.median(np.where(np.isnan(integrals), np.inf, errors)))

    unmoved = error(0)
    if not series.venue.rounding < unmoved < np.inf:
        return 0
    best = min(range(-14, 15), key=error)
    return best if error(best) < 0.4 * unmoved else 0
