"""The recurrent and attention proxies: linear recursions on the last T hourly deviations."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from funding_bt.arrays import Floats, Ints, Rows, tally
from funding_bt.models.gaussian import Details, GaussianModel, View
from funding_bt.models.interface import Pool
from funding_bt.models.lag_fits import fit_attention, fit_recurrent
from funding_bt.models.recursion import Recursions
from funding_bt.models.rolling import lag_products

_BATCH_FLOATS = 1 << 18  # lag products held at once


class Proxy(GaussianModel, frozen=True):
    """`guard` holds each step within the window's range, and the scale within its width."""

    lags: Annotated[int, Meta(ge=1, le=128)] = 32
    guard: bool = True

    hourly: ClassVar[bool] = True

    def fit(self, products: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """The weights of the lags and the residual variance, for each window."""
        raise NotImplementedError

    def recursions(
        self, view: View, pool: Pool, details: Details
    ) -> Iterator[tuple[Rows, Recursions]]:
        track, windows, levels = view.track, view.windows, view.levels
        allowed = np.minimum(self.lags, (windows.stop - windows.start) // 4)
        varied = levels.high > levels.low
        if len(constant := np.flatnonzero(~varied & (allowed > 0))):
            nothing = np.zeros(len(constant))
            yield constant, view.recursions(constant, nothing.reshape(-1, 1), nothing, guard=True)
        for lags in tally(allowed[varied & (allowed > 0)]):
            for rows in _batches(np.flatnonzero(varied & (allowed == lags)), windows.split, lags):
                here, centre = windows.take(rows), levels.mean[rows]
                weights, variance = self.fit(
                    *lag_products(track.value, track.unbroken, here, centre, lags)
                )
                details["lags"][str(lags)] += int((~np.isnan(variance)).sum())
                yield rows, view.recursions(rows, weights, variance, guard=self.guard)


class Recurrent(Proxy, frozen=True):
    """Lag weights that decay geometrically: the least that a recurrent network can be."""

    def fit(self, products: Floats, rows: Ints) -> tuple[Floats, Floats]:
        return fit_recurrent(products, rows)


class Attention(Proxy, frozen=True):
    """A free weight for each lag: the least that linear attention can be."""

    def fit(self, products: Floats, rows: Ints) -> tuple[Floats, Floats]:
        return fit_attention(products, rows)


def _batches(rows: Ints, split: Ints, lags: int) -> Iterator[Ints]:
    """Batches that fit in the cache, cut only between windows that share no work."""
    splits, size, first = split[rows], _BATCH_FLOATS // (lags + 1) ** 2, 0
    while first < len(rows):
        last = min(first + size, len(rows)) - 1
        end = int(np.searchsorted(splits, splits[last], side="right"))
        yield rows[first:end]
        first = end
