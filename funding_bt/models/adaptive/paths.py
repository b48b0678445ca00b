"""The adaptive model over a horizon: its own filter, fed its own draws."""

from functools import cache

import numpy as np

from funding_bt.arrays import Floats, Ints, compiled, inlined
from funding_bt.mechanism.closed_forms import standard_cdf
from funding_bt.mechanism.law import StudentT
from funding_bt.mechanism.transform import Transform, pay
from funding_bt.models.adaptive.calibration import MOST_DF
from funding_bt.models.adaptive.constants import Constants, Dynamics, Wandering
from funding_bt.models.adaptive.filter import (
    STATES,
    State,
    absorb,
    expected_error,
    features,
)
from funding_bt.models.interface import Targets
from funding_bt.models.shocks import Shocks, draw_shocks

_REACH, _CELLS = 4.0, 256


def summed_paths(
    targets: Targets, first: StudentT, widths: Floats, memory: Floats, constants: Constants
) -> Floats:
    """`first` is the law of each next integral, `widths` its calibration, `memory` the filter's."""
    settlements = targets.settlements
    return _run(
        first.loc, first.scale, first.df.astype(np.int64), widths, memory, targets.hours,
        settlements, targets.terms.transform, draw_shocks(targets.origin, settlements),
        _t_of_normal(), constants.hourly, constants.longer, constants.wandering,
    )  # fmt: skip


@cache
def _t_of_normal() -> Floats:
    """By degrees of freedom, the t value with the same rank as each normal one on a grid."""
    ranks = standard_cdf(np.linspace(-_REACH, _REACH, _CELLS + 1), 0)
    t = np.sinh(np.linspace(-6, 6, 4001))
    return np.array([np.interp(ranks, standard_cdf(t, max(df, 2)), t) for df in range(MOST_DF + 1)])


@inlined
def _as_t(table: Floats, df: int, normal: float) -> float:
    place = min(max((normal + _REACH) * (_CELLS / 2 / _REACH), 0.0), _CELLS - 1e-9)
    cell = np.uint64(place)
    below = table[df, cell]
    return float(below + (place - cell) * (table[df, cell + np.uint64(1)] - below))


@compiled
def _run(
    loc: Floats,
    scale: Floats,
    df: Ints,
    widths: Floats,
    memory: Floats,
    hours: Ints,
    settlements: Ints,
    g: Transform,
    shocks: Shocks,
    table: Floats,
    hourly: Dynamics,
    longer: Dynamics,
    w: Wandering,
) -> Floats:
    paths = shocks.bank.shape[1]
    sums, states, draws = np.zeros((len(loc), paths)), np.empty((STATES, paths)), np.empty(paths)
    for i in range(len(loc)):
        c = longer if hours[i] > 1 else hourly
        beta = (
            memory[i, STATES],
            memory[i, STATES + 1],
            memory[i, STATES + 2],
            memory[i, STATES + 3],
        )
        terms = (g.slope[i], g.interest[i], g.dead_zone[i], g.floor[i], g.cap[i])
        for j in range(STATES):
            for p in range(paths):
                states[j, p] = memory[i, j]
        for t in range(settlements[i]):
            for p in range(paths):
                normal = shocks.bank[shocks.start[i] + t, p] + shocks.offset[i, p]
                draws[p] = _as_t(table, df[i], normal)
            later = 1.0 if t else 0.0
            width, first = later * widths[i] * w.widen, 1 - later
            first_loc, first_scale = first * loc[i], first * scale[i]
            for p in range(paths):
                state = State(
                    states[0, p], states[1, p], states[2, p], states[3, p],
                    states[4, p], states[5, p], states[6, p],
                )  # fmt: skip
                size = expected_error(state, c)
                x = features(state, size, 0.0)
                mean = (
                    state.medium + beta[0] * x[0] + beta[1] * x[1] + beta[2] * x[2] + beta[3] * x[3]
                )
                integral = first_loc + later * mean + (first_scale + width * size) * draws[p]
                sums[i, p] += pay(integral, terms)
                error = integral - mean
                # Real levels wander further than the filter's own errors would carry them.
                moved = w.drift * min(max(error, -c.outlier * size), c.outlier * size)
                after = absorb(state, integral, min(abs(error), w.feedback * size), size, c, 0.0)
                states[0, p], states[1, p] = after.last, after.fast
                states[2, p], states[3, p] = after.medium + moved, after.slow + moved
                states[4, p], states[5, p] = after.quick_error, after.calm_error
    return sums
