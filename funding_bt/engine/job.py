"""A job: what the runner is to do with each series of a market."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from funding_bt.engine.schedule import ForecastSpec, Plan, Schedule
from funding_bt.market.series import Series
from funding_bt.models.interface import Model
from funding_bt.runs.publishing import Staging
from funding_bt.runs.table import TableBlock
from funding_bt.scratch import ScratchStore


@dataclass(frozen=True)
class Job:
    """Each of `models` forecasts each of `specs` at the origins of `schedule`.

    With `staging`, forecasts are written there and scored. Without it they stay in memory.
    With `keep`, they are dropped once it has taken what it needs from each block.
    """

    models: Mapping[str, Model]
    schedule: Schedule
    specs: Sequence[ForecastSpec] = (ForecastSpec(),)
    staging: Staging | None = None
    keep: Callable[[Series, Plan, TableBlock], Any] | None = None

    @property
    def scratch(self) -> ScratchStore:
        return ScratchStore(self.staging.scratch if self.staging else None)
