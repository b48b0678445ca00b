"""What a venue's other contracts are doing: a move that they share lasts longer than a lone one."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.market.series import Series
from funding_bt.models.adaptive.steps import running_means
from funding_bt.models.interface import Pool
from funding_bt.times import HOUR

_PRECISION = 2.0**-16  # sums of its multiples are exact, so they do not depend on their order
_PRIOR_CONTRACTS = 2  # a mean over few contracts is shrunk towards zero


class Summary(NamedTuple):
    """One contract's part in its market. The rows of `values` are level, surprise and 1."""

    symbol: str
    time: Ints
    hours: Ints
    values: Floats


class Totals(NamedTuple):
    """The sums of all contracts' latest values, for each hour from `first_hour` on."""

    symbols: frozenset[str]
    first_hour: int
    values: Floats


def summarise_contract(series: Series) -> Summary:
    """Measure each rate against the flat and against its recent mean, capping both at ±3."""
    excess = (series.rate - series.terms.transform.flat) * 8e4 / series.hours
    change = excess - running_means([excess], [8], series.hours)[0, 0]
    change[0] = 0
    typical = running_means([np.abs(change)], [240], series.hours)[0, 0]
    level = np.copysign(np.sqrt(np.abs(excess)), excess)
    values = np.array([level, change / (typical + 0.1), np.ones(len(level))]).clip(-3, 3)
    rounded = np.rint(values / _PRECISION) * _PRECISION
    return Summary(series.symbol, series.time, series.hours, rounded)


def pool_market(summaries: Iterable[Summary]) -> Pool:
    """Add up the contracts hour by hour. A settlement stands for at most one interval."""
    spans = [
        (each.symbol, each.time[0], each.time[-1] + each.hours.max() * HOUR) for each in summaries
    ]
    symbols = list(dict.fromkeys(symbol for symbol, _, _ in spans))
    if len(symbols) < 2:
        return Pool()
    first = int(min(start for _, start, _ in spans)) // HOUR
    totals = np.zeros((3, max(end for _, _, end in spans) // HOUR - first + 1))
    for each in summaries:
        hour = each.time // HOUR - first
        stands = np.minimum(each.hours, np.diff(hour, append=totals.shape[1]))
        covered = np.repeat(hour - np.cumsum(stands) + stands, stands) + np.arange(stands.sum())
        for total, values in zip(totals, each.values, strict=True):
            total[covered] += np.repeat(values, stands)
    return Pool(Totals(frozenset(symbols), first, totals), {"1h": symbols})


def other_contracts(series: Series, pool: Pool) -> Floats:
    """Return the others' mean level, mean surprise and number, at each of the series' settlements.

    The number n is given as n / (n + 2). All three are exactly zero for a contract that is alone.
    """
    totals: Totals | None = pool.state
    if totals is None or series.symbol not in totals.symbols:
        return np.zeros((3, len(series.time)))
    others = totals.values.take(series.time // HOUR - totals.first_hour, axis=1)
    others -= summarise_contract(series).values
    return np.asarray(others / (others[2] + _PRIOR_CONTRACTS))
