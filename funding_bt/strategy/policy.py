"""The policy: which positions a book holds after each decision."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.compiling import compiled
from funding_bt.strategy.settings import Policy


class Entries(NamedTuple):
    """An entry for each position that is held after a decision, or closed at it, in time order."""

    decision: Ints
    position: Ints
    was_held: Bools
    is_held: Bools


@dataclass(frozen=True)
class Ranking:
    """One model's expected incomes, with a row for each decision and a column for each position.

    `income` is NaN where a position is no candidate. `asset` numbers each position's asset.
    """

    income: Floats
    asset: Ints

    @cached_property
    def _scores(self) -> tuple[Floats, Ints]:
        # Many contracts pay the same flat rate. Rounding lets the order of the columns settle
        # those ties, rather than the float error of a sum.
        income = np.nan_to_num(self.income.round(12), nan=-np.inf, copy=False)
        return income, np.argsort(-income, axis=1, kind="stable")

    def follow(self, policy: Policy, held: Bools | None = None) -> Entries:
        """Make every decision in turn, starting from the positions `held`, or from none.

        A position's score is its income, plus half a round trip if it is held and less half if it
        is not. The book takes the `top` highest positive scores, one position for each asset.
        """
        held = np.zeros(len(self.asset), bool) if held is None else held.copy()
        margin = policy.cost / 2 if policy.buffer else 0.0
        top = min(policy.top, len(self.asset))
        entries = np.empty((4, len(self.income) * 2 * top + held.sum()), np.int64)
        size = _follow(*self._scores, self.asset, top, margin, held, entries)
        decision, position, was_held, is_held = entries[:, :size]
        return Entries(decision, position, was_held > 0, is_held > 0)


@compiled
def _follow(
    income: Floats, order: Ints, asset: Ints, top: int, margin: float, held: Bools, entries: Ints
) -> int:
    """Fill `entries` and count them. Held and unheld positions are each in `order` already."""
    positions, size = len(asset), 0
    taken_at, chosen = np.full(positions, -1), np.zeros(positions, np.bool_)
    for decision in range(len(income)):
        incomes, ranked = income[decision], order[decision]
        old = new = count = 0
        while count < top:
            while old < positions and not held[ranked[old]]:
                old += 1
            while new < positions and held[ranked[new]]:
                new += 1
            to_keep = incomes[ranked[old]] + margin if old < positions else -np.inf
            to_open = incomes[ranked[new]] - margin if new < positions else -np.inf
            if to_keep <= 0 and to_open <= 0:
                break
            if to_keep >= to_open:
                best, old = ranked[old], old + 1
            else:
                best, new = ranked[new], new + 1
            if taken_at[asset[best]] != decision:
                taken_at[asset[best]], chosen[best], count = decision, True, count + 1
        for position in range(positions):
            if held[position] or chosen[position]:
                entries[0, size], entries[1, size] = decision, position
                entries[2, size], entries[3, size] = held[position], chosen[position]
                held[position], chosen[position], size = chosen[position], False, size + 1
    return size
