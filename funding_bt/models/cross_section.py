"""Totals over a venue's contracts, hour by hour, gathered one contract at a time."""

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.times import HOUR


class CrossSection:
    """The number of contracts with a value in each hour, and the total of those values."""

    def __init__(self) -> None:
        self.symbols: dict[str, None] = {}
        self._first = 0
        self._sums = np.zeros((2, 0))

    @property
    def shared(self) -> bool:
        """Whether two contracts ever have a value at once."""
        return bool((self._sums[0] > 1).any())

    def add(self, symbol: str, time: Ints, values: Floats) -> None:
        """Add a contract's values. `time` ascends, on whole hours."""
        self.symbols[symbol] = None
        if not len(time):
            return
        hour, held = time // HOUR, self._sums.shape[1]
        first = self._first if held else int(hour[0])
        room = max(first - int(hour[0]), 0), max(int(hour[-1]) + 1 - first - held, 0)
        if any(room):
            self._first, self._sums = first - room[0], np.pad(self._sums, ((0, 0), room))
        self._sums[0][hour - self._first] += 1
        self._sums[1][hour - self._first] += values

    def at(self, time: Ints) -> tuple[Floats, Floats]:
        """Return the count and the total at times that were added."""
        slots = time // HOUR - self._first
        return self._sums[0][slots], self._sums[1][slots]
