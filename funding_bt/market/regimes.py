"""The state of a contract's funding at an origin: flat, calm or wild."""

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Ints, count_until
from funding_bt.market.series import Series
from funding_bt.times import DAY

REGIMES = ("flat", "calm", "wild")
WILD_RATE = 5e-4  # for 8 hours, which is 55% a year

Regimes = NDArray[np.int8]  # indices into `REGIMES`


def regimes_at(series: Series, origins: Ints) -> Regimes:
    """Classify each origin by the rates that settled in the 24 hours up to it.

    It is wild if their mean size is over `WILD_RATE`, else flat if they are all the same, and else
    calm. Rates are first rescaled to 8 hours.
    """
    rate = series.rate / series.hours * 8
    stop = count_until(series.time, origins)
    start = np.minimum(count_until(series.time, origins - DAY), stop - 1)
    sizes = np.append(0, np.cumsum(np.abs(rate)))
    changes = np.append(0, np.cumsum(rate[1:] != rate[:-1]))
    wild = sizes[stop] - sizes[start] > WILD_RATE * (stop - start)
    flat = changes[stop - 1] == changes[start]
    return np.where(wild, 2, 1 - flat).astype(np.int8)
