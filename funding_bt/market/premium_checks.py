"""Refusing premiums that do not explain a contract's rates, or explain them at other times."""

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.errors import InputError
from funding_bt.market.series import Series
from funding_bt.mechanism.kernel import integrate
from funding_bt.times import HOUR

_MOST_REBUILD_ERROR = 0.002
_EXACT = 1e-8  # files often keep 8 decimals

_FAR_SHIFT, _WIDEST_SHIFT = 4, 14  # hours, as far as time zones go
_FEWEST_ROWS, _MOST_ROWS, _MOST_BARS = 12, 2400, 100_000  # the last two bound the cost of the test
_SIGNIFICANT, _SIGNIFICANT_IN_A_PART = 3.0, 4.5  # in standard errors
_PARTS = 4
_CLEARLY_LESS, _FAR_LESS = 0.8, 0.5


def check_premiums(series: Series, source: str) -> None:
    """Refuse premiums that are far from rebuilding the rates, or do so better when shifted."""
    errors = np.abs(series.rebuild_errors()[~np.isnan(series.integrals)])
    if not len(errors) or errors.max() <= max(series.venue.rounding, _EXACT):
        return
    error = np.median(errors)
    if error > max(_MOST_REBUILD_ERROR, 5 * float(np.median(np.abs(series.rate)))):
        raise InputError(
            f"{source}: the premiums of {series.symbol} miss its settled rates by a median of "
            f"{error * 1e4:,.0f} bp under the rules of {series.venue.name}. "
            "Give this contract's own premium index as fractions, or leave the premiums out."
        )
    if shift := _better_shift(series):
        raise InputError(
            f"{source}: the premiums of {series.symbol} explain its rates best when moved by "
            f"{shift:+d} hours, so the two are in different time zones. Convert one of them, or "
            "import each with its own --timezone."
        )


def _better_shift(series: Series) -> int:
    """Return the hours by which moving the bars rebuilds the rates significantly better, or 0.

    Bars stamped too early would show a model its target. Each quarter of the series is also
    tested alone, as only one of several files may be in another zone.
    """
    bars, terms = series.bars[0], series.terms
    rows = np.flatnonzero(~np.isnan(series.integrals))
    most = min(_MOST_ROWS, max(_MOST_BARS * bars.width // int(series.hours.max() * HOUR), 100))
    if len(rows) > most:
        # A rate at the interest rate says little about its premiums.
        off_flat = np.abs(series.rate - terms.transform.flat) > terms.transform.tolerance
        rows = rows[off_flat[rows]] if off_flat[rows].sum() >= _FEWEST_ROWS else rows
        rows = rows[:: -(-len(rows) // most)]
    time, hours, rate = series.time[rows], series.hours[rows], series.rate[rows]
    terms = terms.take(rows)

    def errors_at(shift: int) -> Floats:
        moved = time - shift * HOUR
        integrals = integrate(bars, moved, hours, terms.linear, series.venue.sample_seconds)
        errors = np.abs(terms.transform.apply(integrals) - rate)
        return np.where(np.isnan(integrals), np.nan, errors)

    every = np.arange(-_WIDEST_SHIFT, _WIDEST_SHIFT + 1)
    shifts = every[every * HOUR % bars.width == 0]
    errors = np.array([errors_at(shift) for shift in shifts])
    errors = errors[:, ~np.isnan(errors).any(axis=0)]
    tests = [(errors, _SIGNIFICANT)]
    tests += [(part, _SIGNIFICANT_IN_A_PART) for part in np.array_split(errors, _PARTS, axis=1)]
    for part, threshold in tests:
        if part.shape[1] < _FEWEST_ROWS:
            continue
        # A paired test on square roots, which keep a few wild settlements from deciding it.
        roots = np.sqrt(part)
        gain = roots[shifts == 0] - roots
        loss = roots.mean(axis=1) ** 2
        # A short series cannot reach many standard errors, so a far smaller loss makes up one.
        far_less = loss < _FAR_LESS * min(np.median(loss), *loss[shifts == 0])
        far_less &= np.abs(shifts) >= _FAR_SHIFT
        significant = gain.sum(axis=1) > (threshold - far_less) * np.sqrt((gain**2).sum(axis=1))
        # An hourly close is half an hour later than the hour's mean, so an hour's shift can
        # seem to help a little. Premiums that fit badly at every shift show no zone either.
        significant &= (np.abs(shifts) > 1) | (loss < _CLEARLY_LESS * loss[shifts == 0])
        if significant.any() and loss.min() < _CLEARLY_LESS * np.median(loss):
            return int(shifts[np.where(significant, loss, np.inf).argmin()])
    return 0
