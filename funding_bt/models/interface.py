"""What a model is: it summarises each series, may pool the summaries of a venue, then predicts.

A model gets a whole series and all its origins at once, which is what makes it O(1) an origin.
It must use only rates settled, and bars closed, at or before each origin. `funding-bt models check`
tests a model for that.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from funding_bt.arrays import Bools, Ints, Rows
from funding_bt.config import Strict
from funding_bt.distributions.families import Distribution
from funding_bt.errors import InputError
from funding_bt.market.series import Series
from funding_bt.mechanism.terms import Terms
from funding_bt.mechanism.transform import Transform
from funding_bt.times import DAY, HOUR, parse_duration

DEFAULT_WINDOW = "168h"
LONGEST_WINDOW = 3660 * DAY


class Skip(IntEnum):
    """Why a target has no forecast. `run.json` uses the names in lower case."""

    NONE = 0
    MISSING_SETTLEMENT = 1
    AFTER_GAP = 2
    WARM_UP = 3
    TOO_FEW_OBSERVATIONS = 4
    LEAD_BEYOND_INTERVAL = 5
    NO_BARS_IN_INTERVAL = 6
    GAP_IN_HORIZON = 7
    DECLINED = 8
    FAILED = 9


@dataclass(frozen=True)
class Targets:
    """What is asked: at each `origin`, about the next settlement, at `time`. Both ascend.

    `hours` and `terms` are that settlement's, as announced. `lead` is the seconds by which every
    origin precedes it, or None if origins are the previous settlements. With a `horizon`, the
    question is the sum of all that settles within those seconds. The outcomes are not here.
    """

    origin: Ints
    time: Ints
    hours: Ints
    terms: Terms
    lead: int | None = None
    horizon: int | None = None

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def settlements(self) -> Ints:
        """How many are summed, if the interval stays as it is. The true schedule is not known."""
        if self.horizon is None:
            return np.ones(len(self), np.int64)
        return (self.origin + self.horizon - self.time) // (self.hours * HOUR) + 1

    def take(self, rows: Rows) -> "Targets":
        own = (self.origin[rows], self.time[rows], self.hours[rows], self.terms.take(rows))
        return Targets(*own, self.lead, self.horizon)


@dataclass(frozen=True)
class Forecast:
    """A model's answer, one row a target.

    `distribution` is of the premium integral where `of_integral`, else of the rate; over a horizon
    it is of the sum. `skip` holds `Skip` codes, and a skipped row's law is ignored. `details` holds
    counts for `run.json`, and `error` says why the first failed row did. `transform` replaces
    the targets' G, for a contract whose own rates show that the stated G is wrong.
    """

    distribution: Distribution
    of_integral: Bools
    from_premium: Bools
    skip: Ints
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    transform: Transform | None = None


@dataclass(frozen=True)
class Pool:
    """What a model learnt across a venue's contracts, and which of them were pooled together."""

    state: Any = None
    members: dict[str, list[str]] = field(default_factory=dict)


class Model(Strict, frozen=True):
    """The base of all models. Its fields are the options that `name:key=value` sets."""

    window: str = DEFAULT_WINDOW

    row_weight: ClassVar[int] = 1  # how many plain rows one of its forecasts may cost

    fitted_until: ClassVar[int | None] = None  # the end of the data behind any shipped constants

    def __post_init__(self) -> None:
        window_seconds(self.window)

    @property
    def span(self) -> int:
        """The window in seconds."""
        return window_seconds(self.window)

    @property
    def pools(self) -> bool:
        """Whether the engine must run `summarise` and `pool` before `predict`."""
        return False

    def summarise(self, series: Series, origins: Ints) -> Any:
        """A small summary of one series at every origin of its venue."""
        return None

    def pool(self, origins: Ints, summaries: Iterable[Any]) -> Pool:
        """What the venue's contracts share. `summaries` can be gone through more than once."""
        return Pool()

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        raise NotImplementedError


def window_seconds(text: str) -> int:
    seconds = parse_duration(text)
    if not HOUR <= seconds <= LONGEST_WINDOW:
        raise InputError(f"A window of {text} is out of range. Give one from 1h to 3660d.")
    return seconds
