"""What a venue's other contracts say: a surprise that they share lasts longer than a lone one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints, value_counts
from funding_bt.compiling import compiled
from funding_bt.market.series import Series
from funding_bt.models.adaptive.constants import Sharpening
from funding_bt.models.adaptive.filter import HINTS, Filtered, sharpen
from funding_bt.models.cross_section import CrossSection
from funding_bt.models.interface import Pool


class Surprises(NamedTuple):
    """One contract's standardised errors, by settlement."""

    symbol: str
    time: Ints
    hours: Ints
    surprise: Floats


def pool_surprises(contracts: Iterable[Surprises]) -> Pool:
    """Contracts are pooled with those that settle at the same time for the same interval."""
    markets: dict[int, CrossSection] = defaultdict(CrossSection)
    for each in contracts:
        for hours in value_counts(each.hours[1:]):
            rows = (each.hours == hours) & ~np.isnan(each.surprise)
            markets[hours].add(each.symbol, each.time[rows], each.surprise[rows])
    shared = {hours: market for hours, market in markets.items() if market.shared}
    return Pool(shared, {f"{hours}h": list(market.symbols) for hours, market in shared.items()})


def corrected_by_market(
    series: Series, low: Floats, high: Floats, filtered: Filtered, pool: Pool, c: Sharpening
) -> Floats:
    """New locations for all settlements but the first."""
    surprise, scale = filtered.surprise, filtered.scale
    count, total = np.ones(len(surprise)), np.nan_to_num(surprise)
    for hours, market in pool.state.items():
        rows = np.flatnonzero((series.hours == hours) & ~np.isnan(surprise))
        count[rows], total[rows] = market.at(series.time[rows])
    hints = _hints(np.nan_to_num(surprise), count, total, 0.5 ** (1 / np.array(c.half_lives)))
    # Surprises are in units of the scale as it was before them.
    hints = hints[1:] * np.fmin(scale[:-1], scale[1:])[:, None]
    return sharpen(hints, low[1:], high[1:], filtered.loc[1:], scale[1:], c)[0]


@compiled
def _hints(own: Floats, count: Floats, total: Floats, decay: Floats) -> Floats:
    """For each settlement: the others' last surprise, two running means of it, and its own last.

    All fade to nothing as the contract has fewer companions.
    """
    hints = np.zeros((len(own), HINTS))
    for i in range(len(own) - 1):
        hints[i + 1, 0] = others = (total[i] - own[i]) / count[i]
        for j in range(2):
            hints[i + 1, 1 + j] = decay[j] * hints[i, 1 + j] + (1 - decay[j]) * others
        hints[i + 1, 3] = own[i] * (1 - 1 / count[i])
    return hints
