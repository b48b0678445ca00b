"""Following the premium integral from one settlement to the next.

The next integral is regressed on running levels of the past ones. The coefficients start from a
prior and are relearnt after every settlement, each error weighed by the inverse of its expected
variance. A rate on a flat only bounds its integral, which is then read as its expected value.
"""

import math
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints, compiled, inlined
from funding_bt.models.adaptive.constants import Dynamics, Sharpening
from funding_bt.times import HOUR

FIRST_SCALE = 1e-4
LEAST_SCALE = 2e-6
_FEATURES = 5
STATES = 7

Features = tuple[float, float, float, float, float]


class State(NamedTuple):
    """The last reading, its three running means, and three running means of absolute errors."""

    last: float
    fast: float
    medium: float
    slow: float
    quick_error: float
    calm_error: float
    long_error: float


class Filtered(NamedTuple):
    """For each settlement, as known before it: the expected integral and its mean absolute error.

    `memory`, if kept, holds the `State` and then the coefficients.
    """

    loc: Floats
    scale: Floats
    memory: Floats


@inlined
def expected_error(state: State, c: Dynamics) -> float:
    quick, calm, long = c.error_shares
    mixed = quick * state.quick_error + calm * state.calm_error + long * state.long_error
    mixed *= 1 / (quick + calm + long)
    return max(mixed + c.stretch * (abs(state.last - state.medium) - mixed), LEAST_SCALE)


@inlined
def features(state: State, scale: float, daily: float) -> Features:
    """The clipped jump lets a small one persist more than a large one."""
    jump = state.last - state.fast
    small_jump = min(max(jump, -scale), scale)
    return jump, small_jump, state.fast - state.medium, state.slow - state.medium, daily


@inlined
def absorb(
    state: State, reading: float, error: float, scale: float, c: Dynamics, least: float
) -> State:
    """`least` is a floor on the rates, which makes the first few means plain averages."""
    limit = c.outlier * scale
    tame = state.fast + min(max(reading - state.fast, -limit), limit)
    tame_error = min(error, limit)
    return State(
        reading,
        state.fast + max(c.fast, least) * (tame - state.fast),
        state.medium + max(c.medium, least) * (tame - state.medium),
        state.slow + max(c.slow, least) * (tame - state.slow),
        state.quick_error + max(c.quick_error, least) * (error - state.quick_error),
        state.calm_error + max(c.calm_error, least) * (tame_error - state.calm_error),
        state.long_error + max(c.long_error, least) * (tame_error - state.long_error),
    )


@inlined
def _t4(z: float) -> tuple[float, float]:
    """F(z) and the integral of x·f(x) from z up, for the t with 4 degrees, whose E|x| is 1."""
    z = min(max(z, -1e4), 1e4)
    cosine = 2 / math.sqrt(4 + z * z)
    sine = 0.5 * z * cosine
    return 0.5 + 0.25 * sine * (3 - sine * sine), 0.5 * cosine**3


@compiled
def _read(low: float, high: float, loc: float, scale: float) -> tuple[float, float, float]:
    """The expected integral and absolute error, given its bounds, and the share of news in them."""
    if low < high:
        start, end = (low - loc) / scale, (high - loc) / scale
        (cdf_start, moment_start), (cdf_end, moment_end) = _t4(start), _t4(end)
        mass = cdf_end - cdf_start
        if mass > 1e-9:
            _, moment_turn = _t4(min(max(0.0, start), end))
            reading = loc + scale * (moment_start - moment_end) / mass
            return reading, scale * (2 * moment_turn - moment_start - moment_end) / mass, 1 - mass
    reading = min(max(loc, low), high)
    return reading, abs(reading - loc), 1.0


@inlined
def _learn(
    sums: Floats, beta: Floats, x: Features, y: float, weight: float, c: Dynamics | Sharpening
) -> None:
    """Add a row to the normal equations, and move `beta` one Gauss–Seidel sweep towards them."""
    keep, size = 1 - 1 / c.memory, len(x)
    for j in range(size):
        pull = sums[j, size] = keep * sums[j, size] + weight * x[j] * y
        for k in range(size):
            sums[j, k] = keep * sums[j, k] + weight * x[j] * x[k]
            pull -= sums[j, k] * beta[k]
        beta[j] += (pull + c.trust * (c.prior[j] - beta[j])) / (sums[j, j] + c.trust)


@compiled
def follow(
    time: Ints,
    hours: Ints,
    low: Floats,
    high: Floats,
    hourly: Dynamics,
    longer: Dynamics,
    remember: bool,
) -> Filtered:
    """Forecast each settlement from those before. `low` is NaN for one that is not yet made."""
    size = len(time)
    loc, scale = np.full(size, np.nan), np.full(size, np.nan)
    memory = np.empty((size if remember else 0, STATES + _FEATURES))
    sums, betas = np.zeros((2, _FEATURES, _FEATURES + 1)), np.empty((2, _FEATURES))
    for j in range(_FEATURES):
        betas[0, j], betas[1, j] = hourly.prior[j], longer.prior[j]
    daily = np.zeros(24)
    first = 0.5 * (low[0] + high[0])
    first = first if math.isfinite(first) else low[0] if math.isfinite(low[0]) else high[0]
    state = State(first, first, first, first, FIRST_SCALE, FIRST_SCALE, FIRST_SCALE)
    hourly_sums, longer_sums, hourly_beta, longer_beta = sums[0], sums[1], betas[0], betas[1]
    for i in range(1, size):
        kind, slot = int(hours[i] > 1), time[i] // HOUR % 24
        c = longer if kind else hourly
        scale[i] = expected_error(state, c)
        x = features(state, scale[i], daily[slot])
        expected = state.medium
        for j in range(_FEATURES):
            expected += betas[kind, j] * x[j]
        loc[i] = expected
        if remember:
            for j in range(STATES):
                memory[i, j] = state[j]
            for j in range(_FEATURES):
                memory[i, STATES + j] = betas[kind, j]
        if math.isnan(low[i]):
            continue

        reading, error, news = _read(low[i], high[i], expected, scale[i])
        weight = news / (scale[i] * scale[i] + error * error / c.robustness)
        if kind:
            _learn(longer_sums, longer_beta, x, reading - state.medium, weight, c)
        else:
            _learn(hourly_sums, hourly_beta, x, reading - state.medium, weight, c)
        deviation = reading - expected + betas[kind, _FEATURES - 1] * daily[slot]
        daily[slot] += c.daily * (min(max(deviation, -2 * scale[i]), 2 * scale[i]) - daily[slot])
        state = absorb(state, reading, error, scale[i], c, 1 / (i + 1))
    return Filtered(loc, scale, memory)


@compiled
def sharpen(
    means: Floats, low: Floats, high: Floats, loc: Floats, scale: Floats, c: Sharpening
) -> tuple[Floats, Floats]:
    """Correct the filter by regressing its errors on running `means` of the bars.

    The new scale is the filter's times a running `ratio` of the new errors to it.
    """
    sums, beta, ratio = np.zeros((3, 4)), np.empty(3), 1.0
    for j in range(3):
        beta[j] = c.prior[j]
    new_loc, new_scale = np.empty(len(loc)), np.empty(len(loc))
    for i in range(len(loc)):
        x = (means[i, 0] - loc[i], means[i, 1] - loc[i], means[i, 2] - loc[i])
        new_loc[i] = loc[i] + beta[0] * x[0] + beta[1] * x[1] + beta[2] * x[2]
        new_scale[i] = ratio * scale[i]
        if math.isnan(low[i]):
            continue
        reading, error, news = _read(low[i], high[i], new_loc[i], new_scale[i])
        weight = news / (new_scale[i] * new_scale[i] + error * error / c.robustness)
        _learn(sums, beta, x, reading - loc[i], weight, c)  # type: ignore[arg-type]
        ratio += max(c.ratio_rate, 1 / (i + 4)) * (min(error / scale[i], 5 * ratio) - ratio)
    return new_loc, new_scale
