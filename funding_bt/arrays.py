"""Array types, and small routines on sorted times and row selections."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from funding_bt.compiling import ZERO, compiled, inlined

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Rows = Ints | Bools | slice

Map = Callable[..., Iterable[Any]]  # `map`, or an executor's

_STRIDE = 32  # minute bars lie hundreds apart from one origin to the next


@inlined
def advance(times: Ints, count: int, moment: int) -> int:
    """Count the ascending `times` at or before `moment`, given that the first `count` are."""
    while count + _STRIDE < len(times) and times[np.uint64(count + _STRIDE)] <= moment:
        count += _STRIDE
    while count < len(times) and times[np.uint64(count)] <= moment:
        count += 1
    return count


@compiled
def count_until(times: Ints, moments: Ints) -> Ints:
    """Count the `times` at or before each moment. Both must ascend."""
    counts = np.empty(len(moments), np.int64)
    count = ZERO
    for i in range(len(moments)):
        counts[i] = count = advance(times, count, moments[i])
    return counts


def range_sums(values: NDArray[Any], start: Ints, stop: Ints) -> NDArray[Any]:
    """Sum the values from each `start` to its `stop` − 1."""
    totals = np.append(0, np.cumsum(values))
    return np.asarray(totals[stop] - totals[start])


def value_counts(values: Ints) -> dict[int, int]:
    """Count how often each small non-negative integer occurs."""
    if len(values) and values.min() == values.max():
        return {int(values[0]): len(values)}
    return {value: count for value, count in enumerate(np.bincount(values).tolist()) if count}


def as_rows(chosen: Bools) -> Rows:
    """Turn a mask into rows: a slice if all are chosen, so that taking them copies nothing."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)


def within(rows: Rows, inner: Rows, size: int) -> Rows:
    """Return the positions, among `size`, of the `inner` ones of `rows`."""
    if isinstance(rows, slice) and rows == slice(None):
        return inner
    return np.arange(size)[rows][inner]
