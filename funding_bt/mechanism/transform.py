"""G, which turns the premium integral A into the rate that is paid, and its inverse."""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows
from funding_bt.compiling import compiled, inlined


class Transform(NamedTuple):
    """G(A) = clip(slope · (A + clip(interest − A, ±dead_zone)), floor, cap), one G a row.

    `rounding` is the unit to which the venue rounds its rates.
    """

    slope: Floats
    interest: Floats
    dead_zone: Floats
    floor: Floats
    cap: Floats
    rounding: Floats

    @property
    def flat(self) -> Floats:
        """The rate paid throughout the dead zone, before the caps."""
        return self.slope * self.interest

    @property
    def tolerance(self) -> Floats:
        """Rates this close are the same. The excess over a half absorbs float error."""
        return 0.5001 * self.rounding

    def apply(self, integral: Floats) -> Floats:
        return _apply(self, integral)

    def invert(self, rate: Floats) -> tuple[Floats, Floats]:
        """The least and greatest A that pay `rate`.

        They are equal on a slope and differ on a flat. A rate within half a rounding unit of a
        flat is on it. Beyond a cap, which no A pays, both are infinite.
        """
        return _invert(self, rate, self.tolerance)

    def take(self, rows: Rows) -> "Transform":
        return Transform(*(column[rows] for column in self))

    def of_sums(self, settlements: Ints) -> "Transform":
        """The G for a law of summed rates, to which nothing more is done: the identity."""
        one, unbounded = np.ones(len(settlements)), np.full(len(settlements), np.inf)
        # Samples are stored in single precision, which limits what counts as a tie.
        rounding = np.asarray(settlements * np.maximum(self.rounding, 1e-9), np.float64)
        return Transform(one, settlements * self.flat, 0 * one, -unbounded, unbounded, rounding)

    def caps_only(self, rows: Bools) -> "Transform":
        """On `rows`, the G for a law of the rate itself: the identity, cut by the caps."""
        if rows.all():
            slope, dead_zone = np.ones(len(rows)), np.zeros(len(rows))
            return self._replace(slope=slope, interest=self.flat, dead_zone=dead_zone)
        return self._replace(
            slope=np.where(rows, 1.0, self.slope),
            interest=np.where(rows, self.flat, self.interest),
            dead_zone=np.where(rows, 0.0, self.dead_zone),
        )


@inlined
def pay(integral: float, terms: tuple[float, float, float, float, float]) -> float:
    """G for one value, from the slope, interest, dead zone, floor and cap."""
    slope, interest, dead_zone, floor, cap = terms
    # Clipping the interest, not adding a clipped difference, keeps the flat exact.
    unscaled = min(max(interest, integral - dead_zone), integral + dead_zone)
    return min(max(slope * unscaled, floor), cap)


@compiled
def _apply(g: Transform, integral: Floats) -> Floats:
    rate = np.empty(len(integral))
    for i in range(len(integral)):
        rate[i] = pay(
            integral[i], (g.slope[i], g.interest[i], g.dead_zone[i], g.floor[i], g.cap[i])
        )
    return rate


@compiled
def _invert(g: Transform, rate: Floats, tolerance: Floats) -> tuple[Floats, Floats]:
    least, greatest = np.empty(len(rate)), np.empty(len(rate))
    for i in range(len(rate)):
        if not g.floor[i] - tolerance[i] <= rate[i] <= g.cap[i] + tolerance[i]:
            least[i] = greatest[i] = rate[i] * np.inf
            continue
        at_cap = rate[i] >= g.cap[i] - tolerance[i]
        at_floor = rate[i] <= g.floor[i] + tolerance[i]
        paid = g.cap[i] if at_cap else g.floor[i] if at_floor else rate[i]
        excess = paid - g.slope[i] * g.interest[i]
        if g.dead_zone[i] > 0 and abs(excess) <= tolerance[i]:
            low, high = g.interest[i] - g.dead_zone[i], g.interest[i] + g.dead_zone[i]
        else:
            low = high = paid / g.slope[i] + (g.dead_zone[i] if excess > 0 else -g.dead_zone[i])
        least[i] = -np.inf if at_floor else low
        greatest[i] = np.inf if at_cap else high
    return least, greatest
