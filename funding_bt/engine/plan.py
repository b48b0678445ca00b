"""Which settlements of a series are targets, and from which origins."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.market.intervals import missing_settlements
from funding_bt.market.series import Series
from funding_bt.models.interface import Skip, Targets


@dataclass(frozen=True)
class Schedule:
    """Targets lie in [start, end), and the first origin one window after the first settlement."""

    window: int
    start: int = 0
    end: int = 2**62

    def selects(self, series: Series, origin: Ints, target: Ints) -> Bools:
        warmed = origin >= series.time[0] + self.window
        return np.asarray(warmed & (target >= self.start) & (target < self.end))

    def due(self, series: Series) -> Ints:
        """The settlements that are expected to be forecast, by index, gaps or no gaps."""
        return np.flatnonzero(self.selects(series, series.time[:-1], series.time[1:])) + 1

    def askable(self, series: Series) -> Ints:
        """Those that can be: the previous settlement, their origin, is there."""
        due = self.due(series)
        return due[series.follows[due]]


@dataclass(frozen=True)
class Plan:
    """What models are asked, the outcomes that they are not shown, and what nobody is asked."""

    targets: Targets
    actual: Floats
    skipped: Counter[Skip]


def plan_series(series: Series, schedule: Schedule) -> Plan:
    rows = schedule.askable(series)
    missing, their_origins = missing_settlements(series.time, series.hours, series.follows)
    skipped = Counter(
        {
            Skip.MISSING_SETTLEMENT: int(schedule.selects(series, their_origins, missing).sum()),
            Skip.AFTER_GAP: len(schedule.due(series)) - len(rows),
        }
    )
    targets = Targets(
        series.time[rows - 1], series.time[rows], series.hours[rows], series.terms().take(rows)
    )
    return Plan(targets, series.rate[rows], skipped)
