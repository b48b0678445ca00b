"""The state of a contract's funding at an origin: flat, calm or wild."""

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled
from funding_bt.market.series import Series
from funding_bt.times import DAY

REGIMES = ("flat", "calm", "wild")
_FLAT, _CALM, _WILD = range(3)
WILD_RATE = 5e-4  # for 8 hours, which is 55% a year

Regimes = NDArray[np.int8]  # indices into `REGIMES`


def regimes_at(series: Series, origins: Ints) -> Regimes:
    """Classify each origin by the rates that settled in the 24 hours up to it.

    It is wild if their mean size is over `WILD_RATE`, else flat if they are all the same, and else
    calm. Rates are first rescaled to 8 hours.
    """
    return _classify(series.time, series.rate / series.hours * 8, origins)


@compiled
def _classify(time: Ints, rate: Floats, origins: Ints) -> Regimes:
    regimes = np.empty(len(origins), np.int8)
    start, stop, last_change, total = 0, 0, 0, 0.0
    for i in range(len(origins)):
        while stop < len(time) and time[stop] <= origins[i]:
            total += abs(rate[stop])
            last_change = stop if stop and rate[stop] != rate[stop - 1] else last_change
            stop += 1
        while start < stop - 1 and time[start] <= origins[i] - DAY:
            total -= abs(rate[start])
            start += 1
        # The margin keeps rounding from deciding a mean that is exactly on the threshold.
        wild = total > WILD_RATE * (stop - start) + 1e-12
        regimes[i] = _WILD if wild else _FLAT if last_change <= start else _CALM
    return regimes
