"""Array types, and the one way in which hot loops are compiled."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Rows = Ints | Bools | slice

Map = Callable[..., Iterable[Any]]  # `map`, or an executor's

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-add is the only liberty taken: sums keep their order and NaN its meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True,
}  # fmt: skip
_HELPER = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
_STRIDE = 32  # minute bars lie hundreds apart from one origin to the next


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why a first run is slow."""

    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("funding_bt").info(
                "Compiling numerical loops. Later runs reuse them."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled(function: Function) -> Function:
    """Compile on first use, cache on disk and release the GIL.

    numba refreshes a cache only when the function's own file changes. After editing a helper that
    other files compile in, run `make clean`.
    """
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's can be written
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """A helper that only compiled code calls and that makes no array.

    It needs no reference counts and no wrapper for Python, so it compiles and runs faster.
    """
    return cast(Function, numba.njit(**_HELPER)(function))


def inlined(function: Function) -> Function:
    """A helper that is compiled into its callers, where their constants can specialise it."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER)(function))


@inlined
def advance(times: Ints, count: int, moment: int) -> int:
    """How many of the ascending `times` lie at or before `moment`, given that `count` do."""
    while count + _STRIDE < len(times) and times[np.uint64(count + _STRIDE)] <= moment:
        count += _STRIDE
    while count < len(times) and times[np.uint64(count)] <= moment:
        count += 1
    return count


@compiled
def count_until(times: Ints, moments: Ints) -> Ints:
    """How many of `times` lie at or before each moment. Both must ascend."""
    counts = np.empty(len(moments), np.int64)
    count = 0
    for i in range(len(moments)):
        counts[i] = count = advance(times, count, moments[i])
    return counts


def tally(values: Ints) -> dict[int, int]:
    """How often each small non-negative integer occurs."""
    if len(values) and values.min() == values.max():
        return {int(values[0]): len(values)}
    return {value: count for value, count in enumerate(np.bincount(values).tolist()) if count}


def as_rows(chosen: Bools) -> Rows:
    """A slice where all are chosen, so that taking them copies nothing."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)


def within(rows: Rows, inner: Rows, size: int) -> Rows:
    """The `inner` ones of `rows`, among `size`."""
    if isinstance(rows, slice) and rows == slice(None):
        return inner
    return np.arange(size)[rows][inner]
