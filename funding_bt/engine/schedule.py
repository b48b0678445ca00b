"""Which settlements of a series are targets, and from which origins."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from funding_bt.arrays import Floats, Ints, Rows, as_rows, count_until, value_counts
from funding_bt.compiling import compiled
from funding_bt.errors import InputError
from funding_bt.market.intervals import missing_settlements
from funding_bt.market.series import Series
from funding_bt.models.interface import Skip, Targets
from funding_bt.times import DAY, HOUR, MINUTE, format_duration


@dataclass(frozen=True)
class ForecastSpec:
    """The origin lies `lead` seconds before a settlement, or else at the previous one.

    What is forecast is the sum of the rates within `horizon` seconds, or else that settlement.
    """

    lead: int | None = None
    horizon: int | None = None

    def __post_init__(self) -> None:
        if self.lead is not None and not MINUTE <= self.lead <= 8 * HOUR:
            raise InputError(f"A lead of {format_duration(self.lead)} is not from 1m to 8h.")
        if self.horizon is not None and (
            not 8 * HOUR <= self.horizon <= 30 * DAY or self.horizon % HOUR
        ):
            raise InputError(
                f"A horizon of {format_duration(self.horizon)} is not whole hours from 8h to 30d."
            )

    def pairs(self, previous: Ints, settlement: Ints) -> tuple[Ints, Ints]:
        """The origins and targets for some settlements, given the time of the one before each."""
        origin = previous if self.lead is None else settlement - self.lead
        return origin, settlement if self.horizon is None else origin + self.horizon


@dataclass(frozen=True)
class Schedule:
    """Targets lie in [start, end), and the first origin one window after the first settlement."""

    window: int
    start: int = 0
    end: int = 2**62

    def selects(self, series: Series, origin: Ints, target: Ints) -> slice:
        """Which of some ascending origins and their targets are asked about."""
        warmed = origin.searchsorted(series.time[0] + self.window)
        first, stop = target.searchsorted((self.start, min(self.end, series.time[-1] + 1)))
        return slice(int(max(warmed, first)), int(max(warmed, first, stop)))

    def due(self, series: Series, spec: ForecastSpec) -> tuple[slice, Ints]:
        """The settlements after which a question is due, and the `Skip` of each."""
        origin, target = spec.pairs(series.time[:-1], series.time[1:])
        rows = self.selects(series, origin, target)
        origin, target = origin[rows], target[rows]
        skip = np.zeros(len(origin), np.int64)
        if spec.horizon is not None:
            # The sum is whole only if no gap comes before the first settlement at or past its end.
            gaps = np.cumsum(~series.follows)
            skip[gaps[count_until(series.time, target - 1)] > gaps[rows]] = Skip.GAP_IN_HORIZON
        if spec.lead is not None:
            skip[origin < series.time[rows]] = Skip.LEAD_BEYOND_INTERVAL
        skip[~series.follows[1:][rows]] = Skip.AFTER_GAP
        return rows, skip

    def origins(self, series: Series, spec: ForecastSpec) -> Ints:
        """The origins at which models are asked."""
        rows, skip = self.due(series, spec)
        return spec.pairs(series.time[rows], series.time[1:][rows])[0][as_rows(skip == 0)]


@dataclass(frozen=True)
class Plan:
    """What models are asked, the outcomes that they are not shown, and what nobody is asked."""

    targets: Targets
    actual: Floats
    skipped: Counter[Skip] = field(default_factory=Counter)


def plan_series(series: Series, schedule: Schedule, spec: ForecastSpec) -> Plan:
    rows, skip = schedule.due(series, spec)
    skipped = count_skips(skip)
    if series.gaps:
        missing, before = missing_settlements(series.time, series.hours, series.follows)
        lost = schedule.selects(series, *spec.pairs(before, missing))
        skipped[Skip.MISSING_SETTLEMENT] = lost.stop - lost.start

    asked: Rows = slice(rows.start + 1, rows.stop + 1)
    previous = series.time[rows]
    if skip.any():
        asked, previous = rows.start + 1 + np.flatnonzero(skip == 0), previous[skip == 0]
    origin, target = spec.pairs(previous, series.time[asked])
    announced = (series.time[asked], series.hours[asked], series.terms.take(asked))
    targets = Targets(origin, *announced, spec.lead, spec.horizon)
    if spec.horizon is None:
        return Plan(targets, series.rate[asked], skipped)
    ends = (count_until(series.time, moments) for moments in (previous, target))
    return Plan(targets, _sums(series.rate, next(ends), next(ends)), skipped)


def count_skips(skip: Ints) -> Counter[Skip]:
    return Counter({Skip(code): count for code, count in value_counts(skip[skip > 0]).items()})


@compiled
def _sums(values: Floats, start: Ints, stop: Ints) -> Floats:
    """Added one by one, so that an outcome is the same to the bit whatever came before it."""
    sums = np.zeros(len(start))
    for i in range(len(start)):
        for point in range(start[i], stop[i]):
            sums[i] += values[point]
    return sums
