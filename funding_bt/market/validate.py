"""From a contract's raw tables to the series that can be backtested."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.errors import counted
from funding_bt.market.intervals import find_intervals
from funding_bt.market.plausibility import check_premiums, check_rates
from funding_bt.market.series import Covariate, Series, covariates_between
from funding_bt.market.stamps import align_covariates, align_premiums, align_settlements
from funding_bt.market.tables import Contract
from funding_bt.mechanism.kernel import Bars
from funding_bt.mechanism.terms import DatedRules
from funding_bt.times import DAY, HOUR, format_duration

RELISTING_SILENCE = 90 * DAY
DEAD_ZEROS = 24


def validate(contract: Contract, notes: list[str]) -> list[Series]:
    """The contract's lives, oldest first. What is left out is reported in `notes`.

    A ticker that returns after a delisting or 90 silent days may be another asset, so it starts
    a new series.
    """
    return [series for series, _ in _listing_periods(contract, notes)]


def vet(contract: Contract, notes: list[str], *, unit_declared: bool) -> list[Series]:
    """`validate` for a user's own data, which must also be plausible."""
    listing_periods = _listing_periods(contract, notes)
    for series, table in listing_periods:
        check_rates(series, table, unit_declared=unit_declared)
        if series.bars:
            check_premiums(series, contract.premiums["source"][0])
    return [series for series, _ in listing_periods]


def _listing_periods(contract: Contract, notes: list[str]) -> list[tuple[Series, pl.DataFrame]]:
    venue, symbol = contract.venue, contract.symbol
    table, time = align_settlements(contract, notes)
    bars = [
        Bars(width, close, _floats(rows["premium"]))
        for width, rows, close in align_premiums(contract, notes)
    ]
    covariates = {
        name: Covariate(known_at, _floats(rows["value"]))
        for name, rows, known_at in align_covariates(contract, notes)
    }
    dated_rules = DatedRules(venue, symbol, time)
    dead = ~dated_rules.holds("listed")
    if venue.zero_when_delisted:
        dead |= _all_zero(time, _floats(table["rate"]), bars)
    if dead.any():
        idle = counted(int(dead.sum()), "settlement")
        notes.append(f"{venue.name} {symbol}: models ignore {idle} made while it was delisted.")

    breaks = np.flatnonzero((np.diff(time) > RELISTING_SILENCE) | np.diff(dead)) + 1
    edges = sorted({0, *breaks.tolist(), *dated_rules.relistings(), len(time)})
    listing_periods = []
    for start, stop in pairwise(edges):
        if not dead[start]:
            rows, born = table[start:stop], int(time[start - 1]) if start else 0
            series = _life(replace(dated_rules, time=time[start:stop]), rows, bars, born)
            known = covariates_between(covariates, born, int(time[stop - 1]) + RELISTING_SILENCE)
            delisted = bool(dead[stop : stop + 1].any())
            listing_periods.append((replace(series, delisted=delisted, covariates=known), rows))
    for held in bars:
        if listing_periods and all(
            (series.hours * HOUR % held.width).all() for series, _ in listing_periods
        ):
            notes.append(
                f"{venue.name} {symbol}: {format_duration(held.width)} premium bars do not "
                "divide its funding interval, so no model uses them."
            )
    return listing_periods


def _life(dated_rules: DatedRules, table: pl.DataFrame, bars: list[Bars], born: int) -> Series:
    declared = _floats(table["hours"])
    hours, follows = find_intervals(dated_rules, declared)
    own = (held.between(born, int(dated_rules.time[-1]) + RELISTING_SILENCE) for held in bars)
    return Series(
        venue=dated_rules.venue,
        symbol=dated_rules.symbol,
        time=dated_rules.time,
        rate=_floats(table["rate"]),
        hours=hours,
        follows=follows,
        bars=tuple(held for held in own if len(held.close)),
        hours_inferred=bool((np.isnan(dated_rules.values("hours")) & (declared != hours)).any()),
    )


def _all_zero(time: Ints, rate: Floats, bars: list[Bars]) -> Bools:
    """Rows that show a delisted coin: a zero rate with a zero premium, or a day of bare zeros."""
    zero = np.flatnonzero(rate == 0)
    dead, bare = np.zeros(len(rate), bool), rate == 0
    for held in bars if len(zero) else ():
        dead[zero] |= np.isin(time[zero], held.close[held.premium == 0])
        bare[zero] &= ~np.isin(time[zero], held.close)
    spell = np.cumsum(~bare)
    return np.asarray(dead | (bare & (np.bincount(spell, bare)[spell] >= DEAD_ZEROS)))


def _floats(column: pl.Series) -> Floats:
    # numba compiles again for read-only arrays.
    return column.to_numpy(writable=True)
