"""Statistics of rolling windows, in O(1) an origin and without drift.

Nothing is ever subtracted from a running sum. Each window is cut at a `split` that many windows
share: the older part is summed backwards from it and the newer part forwards. A spike that has
left a window therefore leaves no trace, and as splits fall at fixed times, a result depends on the
window's own data alone, to the last bit.
"""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints, Rows, compiled, count_until, inlined


class Windows(NamedTuple):
    """For ascending origins, the points `start` to `stop` − 1, with `start` ≤ `split` ≤ `stop`."""

    start: Ints
    split: Ints
    stop: Ints

    def take(self, rows: Rows) -> "Windows":
        return Windows(self.start[rows], self.split[rows], self.stop[rows])


class Levels(NamedTuple):
    """The mean and the range of each window; NaN for an empty one."""

    mean: Floats
    low: Floats
    high: Floats

    def take(self, rows: Rows) -> "Levels":
        return Levels(self.mean[rows], self.low[rows], self.high[rows])


def cut_windows(time: Ints, origins: Ints, span: int) -> Windows:
    """The points in (origin − span, origin] for each origin."""
    # The older part keeps at least a quarter of the span, which is room for a model's lags.
    block = 3 * span // 4
    return Windows(
        count_until(time, origins - span),
        count_until(time, origins // block * block),
        count_until(time, origins),
    )


@inlined
def _group(windows: Windows, first: int, least_older: int) -> tuple[int, int]:
    """The split of window `first`, and where the run of windows that can share it ends.

    The split moves up if it must, so that `least_older` points lie before it.
    """
    split, end = -1, first
    while end < len(windows.start):
        own = min(max(windows.split[end], windows.start[end] + least_older), windows.stop[end])
        if end > first and own != split:
            break
        split, end = own, end + 1
    return split, end


@compiled
def levels(values: Floats, windows: Windows) -> Levels:
    size = len(windows.start)
    mean, low, high = np.empty(size), np.empty(size), np.empty(size)
    first = 0
    while first < size:
        split, end = _group(windows, first, 1)
        anchor = values[split - 1] if split else 0.0
        point, total, least, most = split, 0.0, anchor, anchor
        for i in range(end - 1, first - 1, -1):
            while point > windows.start[i]:
                point -= 1
                total += values[point] - anchor
                least, most = min(least, values[point]), max(most, values[point])
            mean[i], low[i], high[i] = total, least, most
        point, total, least, most = split, 0.0, anchor, anchor
        for i in range(first, end):
            while point < windows.stop[i]:
                total += values[point] - anchor
                least, most = min(least, values[point]), max(most, values[point])
                point += 1
            count = windows.stop[i] - windows.start[i]
            mean[i] = anchor + (mean[i] + total) / count
            low[i] = min(low[i], least) if count else np.nan
            high[i] = max(high[i], most) if count else np.nan
        first = end
    return Levels(mean, low, high)


@compiled
def decayed_means(values: Floats, windows: Windows, decay: float) -> Floats:
    """The mean of each window with weights ∝ decay^age, where the newest point has age 0."""
    size = len(windows.start)
    mean, older_weight = np.empty(size), np.empty(size)
    first = 0
    while first < size:
        split, end = _group(windows, first, 1)
        anchor = values[split - 1] if split else 0.0
        point, total, weight, share = split, 0.0, 0.0, 1.0
        for i in range(end - 1, first - 1, -1):
            while point > windows.start[i]:
                point -= 1
                total += share * (values[point] - anchor)
                weight += share
                share *= decay
            mean[i], older_weight[i] = total, weight
        point, total, weight, aged = split, 0.0, 0.0, 1.0
        for i in range(first, end):
            while point < windows.stop[i]:
                total = decay * total + (values[point] - anchor)
                weight = decay * weight + 1
                aged *= decay
                point += 1
            mean[i] = anchor + (aged * mean[i] + total) / (aged * older_weight[i] + weight)
        first = end
    return mean


def lag_products(
    values: Floats, unbroken: Ints, windows: Windows, centre: Floats, lags: int
) -> tuple[Floats, Ints]:
    """Each window's Σ v·vᵀ for v = (x[t], x[t−1], …, x[t−lags]) − centre, and the number of v.

    A v counts only if all of it lies in the window with no gap: `unbroken[t]` says how many
    points directly precede t. The sums have shape (windows, lags + 1, lags + 1).
    """
    size = len(centre)
    products, rows = np.empty((size, lags + 1, lags + 1)), np.empty(size, np.int64)
    if lags == 1:
        _pair_products(values, unbroken, windows, centre, products, rows)
    else:
        _lag_products(values, unbroken, windows, centre, products, rows, lags)
    return products, rows


@compiled
def _pair_products(
    values: Floats, unbroken: Ints, windows: Windows, centre: Floats, products: Floats, rows: Ints
) -> None:
    _sweep_products(values, unbroken, windows, centre, products, rows, 1)


@compiled
def _lag_products(
    values: Floats,
    unbroken: Ints,
    windows: Windows,
    centre: Floats,
    products: Floats,
    rows: Ints,
    lags: int,
) -> None:
    _sweep_products(values, unbroken, windows, centre, products, rows, lags)


@inlined
def _sweep_products(
    values: Floats,
    unbroken: Ints,
    windows: Windows,
    centre: Floats,
    products: Floats,
    rows: Ints,
    lags: int,
) -> None:
    size, width = len(centre), lags + 1
    sums = np.empty((size, width))
    vector, linear, square = np.empty(width), np.empty(width), np.empty((width, width))
    first = 0
    while first < size:
        split, end = _group(windows, first, lags)
        anchor = values[split - 1] if split else 0.0
        for newer in range(2):
            linear[:], square[:] = 0.0, 0.0
            point, count = split, 0
            for turn in range(end - first):
                i = first + turn if newer else end - 1 - turn
                while point < windows.stop[i] if newer else point > windows.start[i] + lags:
                    row = point if newer else point - 1
                    point += 1 if newer else -1
                    if unbroken[row] < lags:
                        continue
                    count += 1
                    for a in range(width):
                        vector[a] = values[row - a] - anchor
                        linear[a] += vector[a]
                    for a in range(width):
                        factor = vector[a]
                        for b in range(width):
                            square[a, b] += factor * vector[b]
                if not newer:
                    rows[i] = count
                    for a in range(width):
                        sums[i, a] = linear[a]
                        for b in range(width):
                            products[i, a, b] = square[a, b]
                    continue
                rows[i] += count
                shift = centre[i] - anchor
                for a in range(width):
                    vector[a] = shift * (sums[i, a] + linear[a] - 0.5 * rows[i] * shift)
                for a in range(width):
                    factor = vector[a]
                    for b in range(width):
                        products[i, a, b] += square[a, b] - (factor + vector[b])
        first = end
