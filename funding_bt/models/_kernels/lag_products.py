"""The normal equations of a regression on lags, for `VECTOR_SIZE` windows at once.

A row is v = (the market's lags, x[t−T], …, x[t−1], x[t]), oldest first, with x less the window's
centre. It counts only if all its x lie in the window with no gap. Every sum comes from the window's
own points, so nothing drifts.
"""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled, subroutine
from funding_bt.models._kernels.simd import (
    VECTOR_SIZE,
    broadcast,
    differ,
    load,
    store,
    zero_vectors,
)

SPARE = 3  # rows past the end, which loops that take four at a time may touch


class Regression(NamedTuple):
    """A regression for each window, on the points `start` to `stop` − 1 of `values`.

    `run_length[t]` is how many points directly precede t. `market` lies beside `values`, and is
    used only if `market_lags`, which must not exceed `lags`, is positive.
    """

    values: Floats
    run_length: Ints
    start: Ints
    stop: Ints
    centre: Floats
    lags: int
    market: Floats = np.empty(0)
    market_centre: Floats = np.empty(0)
    market_lags: int = 0

    def take(self, rows: Ints) -> "Regression":
        per_window = ("start", "stop", "centre", *["market_centre"] * bool(self.market_lags))
        return self._replace(**{name: getattr(self, name)[rows] for name in per_window})


class Workspace(NamedTuple):
    """`products[p * width + q]` is Σ v[p]·v[q] for q ≤ p, over `rows` rows, in each window."""

    products: Floats
    width: int
    rows: Ints
    x: Floats
    market: Floats
    counted: Floats
    masked: Floats
    edges: Ints


@compiled
def workspace(task: Regression) -> Workspace:
    """Allocate room for the longest of the windows."""
    longest, width = task.lags, task.market_lags + task.lags + 1
    for i in range(len(task.start)):
        longest = max(longest, task.stop[i] - task.start[i])
    length = longest + 1 + SPARE
    return Workspace(
        zero_vectors((width + SPARE) * width),
        width,
        np.zeros(VECTOR_SIZE, np.int64),
        zero_vectors(length),
        zero_vectors(length),
        zero_vectors(length),
        zero_vectors(length),
        np.empty(length, np.int64),
    )


@subroutine
def fill(task: Regression, first: int, space: Workspace) -> None:
    """Sum the products of the windows from `first` on. Slots past the last window repeat it."""
    lags, extra, width = task.lags, task.market_lags, space.width
    none, along = int(np.int64(0)), int(np.int64(1))  # numba would compile anew for each literal
    length = _slide(task, first, space) or _gather(task, first, space)
    for p in range(extra):
        _mask(space, space.market, extra - p, lags, length)
        _dots(space, space.market, extra, p + 1, lags, length, p * width, along)
        _dots(space, space.x, lags, lags + 1, lags, length, extra * width + p, width)
    _mask(space, space.x, none, lags, length)
    _dots(space, space.x, lags, lags + 1, lags, length, (width - 1) * width + extra, along)
    _shift_back(space, lags, length)


@subroutine
def _slide(task: Regression, first: int, space: Workspace) -> int:
    """Do as `_gather` does, faster, if the windows are one step apart with no gap. Else give 0."""
    start, stop = task.start, task.stop
    length = int(stop[first] - start[first])
    usual = first + VECTOR_SIZE <= len(start) and not task.market_lags and length > task.lags
    for slot in range(VECTOR_SIZE if usual else 0):
        usual &= start[first + slot] == start[first] + slot == stop[first + slot] - length
    if not usual or task.run_length[stop[first + VECTOR_SIZE - 1] - 1] < length + VECTOR_SIZE - 2:
        return 0
    centre = load(task.centre, first)
    for t in range(length):
        store(space.x, t, load(task.values, start[first] + t) - centre)
        store(space.counted, t, broadcast(t >= task.lags))
    store(space.counted, length, broadcast(0.0))
    for slot in range(VECTOR_SIZE):
        space.rows[slot] = length - task.lags
    return length


@subroutine
def _gather(task: Regression, first: int, space: Workspace) -> int:
    """Lay the windows side by side, with their ends level, and mark the rows that count."""
    values, run_length, start, stop, centre, lags, market, market_centre, market_lags = task
    x, counted, length = space.x, space.counted, lags
    for i in range(first, min(first + VECTOR_SIZE, len(start))):
        length = max(length, stop[i] - start[i])
    for slot in range(VECTOR_SIZE):
        i = min(first + slot, len(start) - 1)
        offset, rows, level = stop[i] - length, 0, centre[i]
        begin = start[i] - offset
        for t in range(min(begin + lags, length)):
            counted[t, slot] = 0.0
        for t in range(begin, length):
            x[t, slot] = values[offset + t] - level
        for t in range(begin + lags, length):
            whole = run_length[offset + t] >= lags
            counted[t, slot] = whole
            rows += whole
        for t in range(begin, length if market_lags else 0):
            space.market[t, slot] = market[offset + t] - market_centre[i]
        counted[length, slot], space.rows[slot] = 0.0, rows
    return length


@subroutine
def _mask(space: Workspace, source: Floats, lag: int, lags: int, length: int) -> None:
    for t in range(lags, length):
        store(space.masked, t, load(space.counted, t) * load(source, t - lag))


@subroutine
def _dots(
    space: Workspace,
    source: Floats,
    oldest: int,
    count: int,
    lags: int,
    length: int,
    place: int,
    stride: int,
) -> None:
    """Store Σ masked[t]·source[t − lag] for `count` lags from `oldest` down, from `place` on."""
    masked, products = space.masked, space.products
    for k in range(0, count, 4):
        a = b = c = d = broadcast(0.0)
        for t in range(lags, length):
            factor, at = load(masked, t), t - oldest + k
            a += factor * load(source, at)
            b += factor * load(source, at + 1)
            c += factor * load(source, at + 2)
            d += factor * load(source, at + 3)
        for j in range(min(4, count - k)):
            total = a if j == 0 else b if j == 1 else c if j == 2 else d
            store(products, place + (k + j) * stride, total)


@subroutine
def _shift_back(space: Workspace, lags: int, length: int) -> None:
    """Derive each row of x's products from the next, which sums the same rows one step later.

    They differ only at the edges of the runs of rows that count.
    """
    products, width, x, counted = space.products, space.width, space.x, space.counted
    edges, count, extra = space.edges, 0, width - lags - 1
    for t in range(lags - 1, length):
        edges[count] = t
        count += differ(load(counted, t), load(counted, t + 1))
    edges[count] = edges[count + 1] = length + 1
    store(counted, length + 1, load(counted, length + 2))  # so that this stand-in is no edge
    for p in range(lags - 1, -1, -1):
        row = (extra + p) * width + extra
        source = row + width + 1
        for edge in range(0, max(count, 1), 2):
            one, other = edges[edge] + 1, edges[edge + 1] + 1
            a = (load(counted, one) - load(counted, one - 1)) * load(x, one - lags + p)
            b = (load(counted, other) - load(counted, other - 1)) * load(x, other - lags + p)
            for q in range(p + 1):
                total = load(products, source + q) + a * load(x, one - lags + q)
                store(products, row + q, total + b * load(x, other - lags + q))
            source = row


@compiled
def lag_products(task: Regression) -> tuple[Floats, Ints]:
    """Return each window's Σ v·vᵀ as a whole matrix, and its number of rows."""
    space, size = workspace(task), len(task.start)
    width = space.width
    products, rows = np.empty((size, width, width)), np.empty(size, np.int64)
    for first in range(0, size, VECTOR_SIZE):
        fill(task, first, space)
        for slot in range(min(VECTOR_SIZE, size - first)):
            rows[first + slot] = space.rows[slot]
            for p in range(width):
                for q in range(width):
                    product = space.products[max(p, q) * width + min(p, q), slot]
                    products[first + slot, p, q] = product
    return products, rows
