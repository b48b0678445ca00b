"""Running fitted recursions forward on many paths at once, for the sum of the rates they pay.

A vector holds one step of `SINGLES_VECTOR_SIZE` paths, in single precision. Rates are taken less
the one that the window's mean would pay, so that a path that stays on a flat sums to exactly zero.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled, inlined
from funding_bt.mechanism.transform import Transform, pay
from funding_bt.models._kernels.recursion import Recursions, extend_path, market_term, step_weight
from funding_bt.models._kernels.simd import SINGLES_VECTOR_SIZE, load, store
from funding_bt.models._kernels.simd import broadcast_single as broadcast
from funding_bt.models._kernels.steps import ForecastWeights

Singles = NDArray[np.float32]

_NEGLIGIBLE = 1e-9  # smaller coefficients would only make slow, subnormal numbers
_FARTHEST = 1e6  # holds an unguarded, explosive path short of overflow, and far beyond any cap


class Shocks(NamedTuple):
    """Standard normal shocks. `values[v, t]` is the vector of shocks of the vth paths at step t.

    `totals` holds their running totals, from zero. Each origin reads them from its own `first`
    step, and shifts each path's so that their standardised total is its `strata` at that step.
    """

    values: Singles
    totals: Singles
    strata: Singles
    first: Ints


@compiled
def summed_paths(
    values: Floats,
    step: Ints,
    fits: Recursions,
    geometric: bool,
    ahead: ForecastWeights,
    g: Transform,
    settlements: Ints,
    shocks: Shocks,
    history: Singles,
    excess: Singles,
) -> Floats:
    """Return each origin's steady sum, and store each path's `excess` over it.

    `history` is room for twice the lags. With `geometric`, each coefficient is a fixed share of the
    one before, so a step costs the same however many lags there are.
    """
    size, lags = fits.coefficients.shape
    steady, start, taps = np.empty(size), np.empty(lags), np.empty(lags, np.float32)
    vectors = excess.shape[1] // SINGLES_VECTOR_SIZE
    for i in range(size):
        steady[i] = np.nan
        if not fits.variance[i] >= 0:
            continue
        extend_path(values, step, fits, i, start, lags)
        older = 0.0
        for k in range(lags):  # oldest first, like the history
            coefficient = fits.coefficients[i, lags - 1 - k]
            taps[k] = coefficient if abs(coefficient) > _NEGLIGIBLE else 0.0
            older += coefficient * start[k] if k < lags - 1 else 0.0
        second = taps[lags - 2] if lags > 1 else 0.0
        ratio, second_tap = second / taps[-1] if taps[-1] else 0.0, broadcast(second)
        decay, oldest_tap, newest_tap = broadcast(ratio), broadcast(taps[0]), broadcast(taps[-1])
        low, high = max(fits.low[i], -_FARTHEST), min(fits.high[i], _FARTHEST)
        lowest, highest = broadcast(low), broadcast(high)
        deviation = broadcast(min(np.sqrt(fits.variance[i]), high - low))

        bars, slope = ahead.bars[i], g.slope[i]
        whole = bars * step_weight(ahead, i, 0.5 * (bars - 1)) * fits.mean[i]
        rest = ahead.steps[i] * step_weight(ahead, i, 0.5 * (ahead.steps[i] - 1)) * fits.mean[i]
        rate = pay(whole, (slope, g.interest[i], g.dead_zone[i], g.floor[i], g.cap[i]))
        steady[i], level = settlements[i] * rate, rate / slope
        terms = (
            broadcast(slope), broadcast(g.interest[i] - level), broadcast(g.dead_zone[i]),
            broadcast(g.floor[i] - rate), broadcast(g.cap[i] - rate),
        )  # fmt: skip
        first_weight, rise = (
            broadcast(step_weight(ahead, i, bars - 1)),
            broadcast(ahead.weight_step[i]),
        )
        first_steps = ahead.stale[i] + ahead.steps[i]
        length, first = first_steps + (settlements[i] - 1) * bars, shocks.first[i]
        for v in range(vectors):
            drawn, totals = shocks.values[v], shocks.totals[v]
            missing = load(shocks.strata[v], first) * broadcast(np.sqrt(length))
            missing -= load(totals, first + length) - load(totals, first)
            shift = missing * broadcast(1 / length) * deviation
            for k in range(lags):
                store(history, k, broadcast(start[k]))
            x, from_older = broadcast(start[lags - 1]), broadcast(older)
            paid = for_later = broadcast(0.0)
            integral, age, oldest = broadcast(ahead.known[i] + rest - level), first_steps - 1, 0
            weighted, weight = ahead.steps[i], broadcast(step_weight(ahead, i, ahead.steps[i] - 1))
            for t in range(length):
                predicted = from_older + newest_tap * x
                if geometric:
                    from_older = decay * (predicted - oldest_tap * load(history, oldest))
                else:
                    if t % 2:
                        from_older = for_later + second_tap * x
                    else:
                        from_older, for_later = _two_dots(taps, history, oldest + 1)
                    if t < fits.market_term.shape[1]:
                        predicted += broadcast(market_term(fits, i, t))
                shock = deviation * load(drawn, first + t) + shift
                x = min(max(predicted, lowest), highest) + shock
                # Each value is stored twice, so that the latest lags always lie side by side.
                store(history, oldest, x)
                store(history, oldest + lags, x)
                oldest = oldest + 1 if oldest + 1 < lags else 0
                if age < weighted:
                    integral, weight = integral + weight * x, weight + rise
                age -= 1
                if age < 0:
                    paid += pay(integral, terms)
                    integral, weight, age, weighted = (
                        broadcast(whole - level),
                        first_weight,
                        bars - 1,
                        bars,
                    )
            store(excess[i], v * SINGLES_VECTOR_SIZE, paid)
    return steady


@inlined
def _two_dots(taps: Singles, history: Singles, first: int) -> tuple[Any, Any]:
    """Return what the history from `first` on adds to the next step, and to the one after.

    The last tap is left out of both. Two at once halve the loads, and four sums hide latency.
    """
    count, zero = len(taps) - 1, broadcast(0.0)
    a, b, c, d = broadcast(taps[0]) * load(history, first) if count else zero, zero, zero, zero
    if count and not count % 2:
        a += broadcast(taps[1]) * load(history, first + 1)
        c += broadcast(taps[0]) * load(history, first + 1)
    for k in range(2 - count % 2, count, 2):
        x, y, tap = (
            load(history, first + k),
            load(history, first + k + 1),
            broadcast(taps[np.uint64(k)]),
        )
        a, b = a + tap * x, b + broadcast(taps[np.uint64(k + 1)]) * y
        c, d = c + broadcast(taps[np.uint64(k - 1)]) * x, d + tap * y
    return a + b, c + d
