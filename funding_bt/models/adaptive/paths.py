"""The adaptive model over a horizon: its own filter, fed its own draws."""

from functools import cache

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.compiling import compiled, inlined
from funding_bt.distributions.closed_forms import standard_cdf
from funding_bt.distributions.families import StudentT
from funding_bt.mechanism.transform import Transform, pay
from funding_bt.models.adaptive.calibration import MOST_DF
from funding_bt.models.adaptive.constants import Constants, Dynamics, Wandering
from funding_bt.models.adaptive.filter import (
    FIRST_SCALE,
    STATES,
    State,
    absorb,
    expected_error,
    features,
)
from funding_bt.models.interface import Targets
from funding_bt.models.shocks import Shocks, draw_shocks

_REACH, _CELLS = 4.0, 256
_WILD = 4.0


def summed_paths(
    targets: Targets, first: StudentT, widths: Floats, starts: Floats, constants: Constants
) -> Floats:
    """`first` is the law of each next integral, `widths` its calibration, `starts` the filter's."""
    settlements = targets.settlements
    return _run(
        first.loc, first.scale, first.df.astype(np.int64), widths, starts, targets.hours,
        settlements, targets.terms.transform, draw_shocks(targets.origin, settlements),
        *_t_of_normal(), constants.hourly, constants.longer,
        constants.hourly_paths, constants.longer_paths,
    )  # fmt: skip


@cache
def _t_of_normal() -> tuple[Floats, Floats]:
    """By degrees of freedom: the t value that ranks as each normal one on a grid, and its size."""
    normal = np.linspace(-_REACH, _REACH, _CELLS + 1)
    t, ranks = np.sinh(np.linspace(-6, 6, 4001)), standard_cdf(normal, 0)
    table = np.array(
        [np.interp(ranks, standard_cdf(t, max(df, 2)), t) for df in range(MOST_DF + 1)]
    )
    return table, np.average(
        np.abs(table).clip(max=_WILD), axis=1, weights=np.exp(-(normal**2) / 2)
    )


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
    starts: Floats,
    hours: Ints,
    settlements: Ints,
    g: Transform,
    shocks: Shocks,
    table: Floats,
    typical: Floats,
    hourly: Dynamics,
    longer: Dynamics,
    hourly_paths: Wandering,
    longer_paths: Wandering,
) -> Floats:
    paths = shocks.bank.shape[1]
    sums, states, draws = np.zeros((len(loc), paths)), np.empty((STATES, paths)), np.empty(paths)
    for i in range(len(loc)):
        c, w = (longer, longer_paths) if hours[i] > 1 else (hourly, hourly_paths)
        unit = 1 / typical[df[i]]
        terms = (g.slope[i], g.interest[i], g.dead_zone[i], g.floor[i], g.cap[i])
        for j in range(STATES):
            for p in range(paths):
                states[j, p] = starts[i, j]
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
                x, b = features(state, size, terms[1], terms[2]), w.prior
                mean = state.medium + b[0] * x[0] + b[1] * x[1] + b[2] * x[2]
                mean += b[3] * x[3] + b[4] * x[4]
                integral = first_loc + later * mean + (first_scale + width * size) * draws[p]
                sums[i, p] += pay(integral, terms)
                # Real levels wander further than the filter's own errors would carry them.
                moved = (w.drift * size + w.wander * FIRST_SCALE) * min(
                    max(draws[p], -_WILD), _WILD
                )
                # What the scale learns from has the scale as its mean, so that it cannot explode.
                felt = size * (1 + w.feedback * (min(abs(draws[p]), _WILD) * unit - 1))
                after = absorb(state, integral, felt, size, c, 0.0)
                states[0, p], states[1, p] = after.last, after.fast
                states[2, p] = after.medium + moved
                states[3, p] = state.slow + w.slow * (after.slow - state.slow) + moved
                states[4, p], states[5, p] = after.quick_error, after.calm_error
    return sums
