"""Statistics of rolling windows, in O(1) an origin and without drift.

Nothing is ever subtracted from a running sum. Each window is cut at a `split` that many windows
share: the older part is summed backwards from it and the newer part forwards. A spike that has
left a window therefore leaves no trace, and as splits fall at fixed times, a result depends on the
window's own data alone, to the last bit.

Indices are made unsigned, which spares numba a check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints, Rows, advance, compiled, inlined

_Sums = tuple[float, float, float, float, float, int]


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


@compiled
def cut_windows(time: Ints, origins: Ints, span: int) -> Windows:
    """The points in (origin − span, origin] for each origin."""
    size = len(origins)
    windows = Windows(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64))
    # The older part keeps at least a quarter of the span, which is room for a model's lags.
    block, next_split, start, split, stop = 3 * span // 4, -(2**62), 0, 0, 0
    for i in range(size):
        if origins[i] >= next_split:
            next_split = (origins[i] // block + 1) * block
            split = advance(time, split, next_split - block)
        start, stop = advance(time, start, origins[i] - span), advance(time, stop, origins[i])
        windows.start[i], windows.split[i], windows.stop[i] = start, split, stop
    return windows


@inlined
def _group(windows: Windows, first: int, least_older: int) -> tuple[int, int]:
    """The split of window `first`, and where the run of windows that can share it ends.

    The split moves up if it must, so that `least_older` points lie before it.
    """
    split, end = -1, first
    while end < len(windows.start):
        i = np.uint64(end)
        own = min(max(windows.split[i], windows.start[i] + least_older), windows.stop[i])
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
        for turn in range(end - 1, first - 1, -1):
            i = np.uint64(turn)
            while point > windows.start[i]:
                point -= 1
                total += values[np.uint64(point)] - anchor
                least, most = (
                    min(least, values[np.uint64(point)]),
                    max(most, values[np.uint64(point)]),
                )
            mean[i], low[i], high[i] = total, least, most
        point, total, least, most = split, 0.0, anchor, anchor
        for turn in range(first, end):
            i = np.uint64(turn)
            while point < windows.stop[i]:
                total += values[np.uint64(point)] - anchor
                least, most = (
                    min(least, values[np.uint64(point)]),
                    max(most, values[np.uint64(point)]),
                )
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
        for turn in range(end - 1, first - 1, -1):
            i = np.uint64(turn)
            while point > windows.start[i]:
                point -= 1
                total += share * (values[np.uint64(point)] - anchor)
                weight += share
                share *= decay
            mean[i], older_weight[i] = total, weight
        point, total, weight, aged = split, 0.0, 0.0, 1.0
        for turn in range(first, end):
            i = np.uint64(turn)
            while point < windows.stop[i]:
                total = decay * total + (values[np.uint64(point)] - anchor)
                weight = decay * weight + 1
                aged *= decay
                point += 1
            mean[i] = anchor + (aged * mean[i] + total) / (aged * older_weight[i] + weight)
        first = end
    return mean


class Pairs(NamedTuple):
    """Over a window's `number` pairs (x, earlier x) less its centre: Σx², Σx·earlier, Σearlier²."""

    own: Floats
    cross: Floats
    earlier: Floats
    number: Ints


@compiled
def pair_sums(values: Floats, partner: Ints, lag: int, windows: Windows, centre: Floats) -> Pairs:
    """`partner[t]` is the point `lag` steps before t, or −1. Both must lie in the window."""
    size = len(centre)
    own, cross, earlier = np.empty(size), np.empty(size), np.empty(size)
    count, own_total, earlier_total = np.empty(size, np.int64), np.empty(size), np.empty(size)
    first = 0
    while first < size:
        split, end = _group(windows, first, lag)
        anchor = values[split - 1] if split else 0.0
        point, sums = split, (0.0, 0.0, 0.0, 0.0, 0.0, 0)
        for turn in range(end - 1, first - 1, -1):
            i = np.uint64(turn)
            start = windows.start[i]
            while point > start and not 0 <= partner[np.uint64(point - 1)] < start:
                point -= 1
                sums = _with_pair(sums, values, point, partner[np.uint64(point)], anchor)
            own[i], cross[i], earlier[i], own_total[i], earlier_total[i], count[i] = sums
        point, sums = split, (0.0, 0.0, 0.0, 0.0, 0.0, 0)
        for turn in range(first, end):
            i = np.uint64(turn)
            while point < windows.stop[i]:
                sums = _with_pair(sums, values, point, partner[np.uint64(point)], anchor)
                point += 1
            count[i] += sums[5]
            shift = centre[i] - anchor
            own_shift = shift * (own_total[i] + sums[3] - 0.5 * count[i] * shift)
            earlier_shift = shift * (earlier_total[i] + sums[4] - 0.5 * count[i] * shift)
            own[i] += sums[0] - 2 * own_shift
            cross[i] += sums[1] - (own_shift + earlier_shift)
            earlier[i] += sums[2] - 2 * earlier_shift
        first = end
    return Pairs(own, cross, earlier, count)


@inlined
def _with_pair(sums: _Sums, values: Floats, point: int, partner: int, anchor: float) -> _Sums:
    if partner < 0:
        return sums
    x, y = values[np.uint64(point)] - anchor, values[np.uint64(partner)] - anchor
    own, cross, earlier, own_total, earlier_total, count = sums
    return own + x * x, cross + x * y, earlier + y * y, own_total + x, earlier_total + y, count + 1
