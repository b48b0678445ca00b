"""Following the premium integral from one settlement to the next.

The next integral is regressed on running levels of the past ones. The coefficients start from a
prior and are relearnt after every settlement, each error weighed by the inverse of its expected
variance. A rate on a flat only bounds its integral, which is then read as its expected value.
"""

import math
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled, inlined
from funding_bt.mechanism.transform import Transform
from funding_bt.models.adaptive.constants import Dynamics, Sharpening
from funding_bt.times import DAY, HOUR

FIRST_SCALE = 1e-4
LEAST_SCALE = 2e-6
_WILD = 5.0  # scales beyond which an error counts as no larger
HINTS = 4
_FEATURES = 7
STATES = 7

Features = tuple[float, ...]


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

    `surprise` is the error that then came, in those units. `states` holds each `State`, if kept.
    """

    loc: Floats
    scale: Floats
    surprise: Floats
    states: Floats


@inlined
def expected_error(state: State, c: Dynamics) -> float:
    quick, calm, long = c.error_shares
    mixed = quick * state.quick_error + calm * state.calm_error + long * state.long_error
    mixed *= 1 / (quick + calm + long)
    return max(mixed + c.stretch * (abs(state.last - state.medium) - mixed), LEAST_SCALE)


@inlined
def features(state: State, scale: float, interest: float, dead_zone: float) -> Features:
    """What may carry the next integral away from the medium level.

    The clipped jump lets a small one persist more than a large one. The last feature is the part
    of the level beyond the dead zone, which funding gives traders a reason to push back.
    """
    jump = state.last - state.fast
    small_jump = min(max(jump, -scale), scale)
    charged = state.fast - min(max(state.fast, interest - dead_zone), interest + dead_zone)
    return jump, small_jump, state.fast - state.medium, state.slow - state.medium, charged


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
def _read(low: float, high: float, loc: float, scale: float) -> tuple[float, float]:
    """The expected integral and absolute error, given its bounds."""
    if low < high:
        start, end = (low - loc) / scale, (high - loc) / scale
        (cdf_start, moment_start), (cdf_end, moment_end) = _t4(start), _t4(end)
        mass = cdf_end - cdf_start
        if mass > 1e-9:
            _, moment_turn = _t4(min(max(0.0, start), end))
            reading = loc + scale * (moment_start - moment_end) / mass
            return reading, scale * (2 * moment_turn - moment_start - moment_end) / mass
    reading = min(max(loc, low), high)
    return reading, abs(reading - loc)


@inlined
def _learn(
    sums: Floats,
    betas: Floats,
    kind: int,
    x: Features,
    y: float,
    error: float,
    scale: float,
    c: Dynamics | Sharpening,
) -> None:
    """Add a row to one set of normal equations, and move its betas a Gauss–Seidel sweep on."""
    keep, size = 1 - 1 / c.memory, len(x)
    weight = 1 / (scale * scale + error * error / c.robustness)
    for j in range(size):
        weighted = weight * x[j]
        pull = sums[kind, j, size] = keep * sums[kind, j, size] + weighted * y
        for k in range(size):
            sums[kind, j, k] = keep * sums[kind, j, k] + weighted * x[k]
            pull -= sums[kind, j, k] * betas[kind, k]
        pull += c.trust * (c.prior[j] - betas[kind, j])
        betas[kind, j] += pull * (1 / (sums[kind, j, j] + c.trust))


@compiled
def follow(
    time: Ints,
    hours: Ints,
    low: Floats,
    high: Floats,
    g: Transform,
    hourly: Dynamics,
    longer: Dynamics,
    remember: bool,
) -> Filtered:
    """Forecast each settlement from those before. `low` is NaN for one that is not yet made."""
    size = len(time)
    loc, scale, surprise = np.full(size, np.nan), np.full(size, np.nan), np.full(size, np.nan)
    states = np.empty((size if remember else 0, STATES))
    sums, betas = np.zeros((2, _FEATURES, _FEATURES + 1)), np.empty((2, _FEATURES))
    for j in range(_FEATURES):
        betas[0, j], betas[1, j] = hourly.prior[j], longer.prior[j]
    # The mean deviation at each hour of the day, and factors on the scale for each hour, for
    # weekdays and weekends, and for coming off a slope or a flat.
    daily, factors = np.zeros(24), np.ones(28)
    first = 0.5 * (low[0] + high[0])
    first = first if math.isfinite(first) else low[0] if math.isfinite(low[0]) else high[0]
    state = State(first, first, first, first, FIRST_SCALE, FIRST_SCALE, FIRST_SCALE)
    for i in range(1, size):
        kind, on_flat = int(hours[i] > 1), int(low[i - 1] < high[i - 1])
        c = longer if kind else hourly
        hour, weekend = time[i] // HOUR % 24, int(((time[i] - 1) // DAY + 3) % 7 >= 5)
        usual = expected_error(state, c)
        factor = factors[hour] * factors[24 + weekend] * factors[26 + on_flat]
        x = (*features(state, usual, g.interest[i], g.dead_zone[i]), daily[hour], on_flat * usual)
        expected = state.medium
        for j in range(_FEATURES):
            expected += betas[kind, j] * x[j]
        loc[i], scale[i] = expected, usual * factor
        for j in range(STATES if remember else 0):
            states[i, j] = state[j]
        if math.isnan(low[i]):
            continue

        reading, error = _read(low[i], high[i], expected, scale[i])
        surprise[i] = min(max((reading - expected) / scale[i], -_WILD), _WILD)
        _learn(sums, betas, kind, x, reading - state.medium, error, scale[i], c)
        deviation = reading - expected + betas[kind, _FEATURES - 2] * daily[hour]
        daily[hour] += c.daily * (min(max(deviation, -2 * usual), 2 * usual) - daily[hour])
        excess = min(error / scale[i], _WILD) - 1
        for j, slot in enumerate((hour, 24 + weekend, 26 + on_flat)):
            factors[slot] += c.factor_rates[j] * (
                factors[slot] * excess + 0.5 * (1 - factors[slot])
            )
        state = absorb(state, reading, error / factor, usual, c, 1 / (i + 1))
    return Filtered(loc, scale, surprise, states)


def sharpen(
    hints: Floats, low: Floats, high: Floats, loc: Floats, scale: Floats, c: Sharpening
) -> tuple[Floats, Floats]:
    """Correct forecasts by regressing their errors on four `hints` a row.

    The new scale is the old one times the running ratio of the new errors to it.
    """
    # The loop needs no half-lives, and would be compiled anew for each number of them.
    return _sharpen(hints, low, high, loc, scale, c._replace(half_lives=()))


@compiled
def _sharpen(
    hints: Floats, low: Floats, high: Floats, loc: Floats, scale: Floats, c: Sharpening
) -> tuple[Floats, Floats]:
    sums, beta, ratio = np.zeros((1, HINTS, HINTS + 1)), np.empty((1, HINTS)), 1.0
    for j in range(HINTS):
        beta[0, j] = c.prior[j]
    new_loc, new_scale = np.empty(len(loc)), np.empty(len(loc))
    for i in range(len(loc)):
        x = (hints[i, 0], hints[i, 1], hints[i, 2], hints[i, 3])
        new_loc[i] = loc[i]
        for j in range(HINTS):
            new_loc[i] += beta[0, j] * x[j]
        new_scale[i] = ratio * scale[i]
        if math.isnan(low[i]):
            continue
        reading, error = _read(low[i], high[i], new_loc[i], new_scale[i])
        _learn(sums, beta, 0, x, reading - loc[i], error, new_scale[i], c)
        if c.ratio_rate:
            ratio += max(c.ratio_rate, 1 / (i + 4)) * (min(error / scale[i], _WILD * ratio) - ratio)
    return new_loc, new_scale
