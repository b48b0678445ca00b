"""The transform G, which turns an interval's average premium A into its rate, and its inverse.

A is also called the premium integral. A "flat" is a range of A over which G is constant: the dead
zone, where the interest rate is paid, and the ranges beyond the floor and the cap.
"""

from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints, Rows
from funding_bt.compiling import compiled, inlined

TIE_MARGIN = 1e-4  # of a rounding unit, to absorb float error


class Transform(NamedTuple):
    """G(A) = clip(slope · (A + clip(interest − A, ±dead_zone)), floor, cap), for each row.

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
        """How close two rates must be to count as the same: half a rounding unit."""
        return (0.5 + TIE_MARGIN) * self.rounding

    def apply(self, integral: Floats) -> Floats:
        """Return the rate that each integral pays, before rounding."""
        return _apply(self, integral)

    def invert(self, rate: Floats) -> tuple[Floats, Floats]:
        """Return the least and greatest A that pay `rate`.

        They are equal on a slope and differ on a flat. A rate within half a rounding unit of a
        flat is on it. Beyond a cap, which no A pays, both are infinite.
        """
        return _invert(self, rate, self.tolerance)

    def take(self, rows: Rows) -> "Transform":
        """Return the transform of some rows."""
        return Transform(*(column[rows] for column in self))

    def of_sums(self, settlements: Ints) -> "Transform":
        """Return the identity, as a forecast of a sum of rates needs no further transform."""
        one, unbounded = np.ones(len(settlements)), np.full(len(settlements), np.inf)
        # Samples are stored in single precision, which limits what counts as a tie.
        rounding = np.maximum(self.rounding, 1e-9)
        return Transform(one, settlements * self.flat, 0 * one, -unbounded, unbounded, rounding)

    def caps_only(self, rows: Bools) -> "Transform":
        """Return a transform that only clips on `rows`, where the rate itself is forecast."""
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
    """Return G of one value, given the slope, interest, dead zone, floor and cap."""
    slope, interest, dead_zone, floor, cap = terms
    # Models also call this on SIMD vectors, so it may use only min, max and arithmetic.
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
