"""The hours that each settlement covers, and which spacings are gaps."""

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.compiling import compiled
from funding_bt.mechanism.terms import DatedRules
from funding_bt.times import HOUR

_LONGEST = 8


def find_intervals(dated_rules: DatedRules, declared: Floats) -> tuple[Ints, Bools]:
    """Each settlement's interval, and whether it follows the previous one without a gap.

    An interval in the venue's rules decides. Otherwise the spacing does, helped by `declared`
    (NaN where the source says nothing). A row is judged by no later row than the next.
    """
    venue = dated_rules.venue
    allowed = np.isin(np.arange(_LONGEST + 1), venue.intervals)
    stated = np.where(np.isin(declared, venue.intervals), declared, 0).astype(np.int64)
    fixed = dated_rules.values("hours", 0).astype(np.int64)
    hour = dated_rules.time // HOUR - venue.offset_hours
    return _infer(hour, fixed, stated, allowed, venue.hourly_returns_to)


@compiled
def _infer(
    hour: Ints, fixed: Ints, stated: Ints, allowed: Bools, calm_interval: int
) -> tuple[Ints, Bools]:
    hours, follows = np.empty(len(hour), np.int64), np.zeros(len(hour), np.bool_)
    steady = 0
    for i in range(len(hour)):
        step = hour[i] - hour[i - 1] if i else 0
        upcoming = hour[i + 1] - hour[i] if i + 1 < len(hour) else 0
        usual = hours[i - 1] if i else _LONGEST
        steady = steady + 1 if i > 1 and step == hour[i - 1] - hour[i - 2] else 0
        possible = step <= _LONGEST and allowed[step]
        back_from_hourly = (
            usual == 1
            and 1 < step <= calm_interval
            and hour[i] % calm_interval == 0
            and not 0 < upcoming < calm_interval
        )
        if fixed[i]:
            hours[i], follows[i] = fixed[i], 0 < step <= fixed[i]
        elif 0 < stated[i] < step and not (possible and steady >= 2):
            # Only a lasting spacing overrules the source, which may have copied today's interval.
            hours[i] = stated[i]
        elif back_from_hourly:
            hours[i], follows[i] = calm_interval, True
        elif possible and (step <= usual or step == upcoming):
            hours[i], follows[i] = step, True
        elif i and hour[i] % usual == 0:
            hours[i] = usual
        elif upcoming <= _LONGEST and allowed[upcoming]:
            hours[i] = upcoming
        else:
            hours[i] = stated[i] or usual
    return hours, follows


def missing_settlements(time: Ints, hours: Ints, follows: Bools) -> tuple[Ints, Ints]:
    """The times at which gaps lack a settlement, and the time of the settlement due before each."""
    after = np.flatnonzero(~follows[1:]) + 1
    step = hours[after] * HOUR
    count = (time[after] - time[after - 1] - 1) // step
    back = np.repeat(np.cumsum(count), count) - np.arange(count.sum())
    step = np.repeat(step, count)
    due = np.repeat(time[after], count) - back * step
    return due, due - step
