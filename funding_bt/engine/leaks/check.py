"""The leak check that every backtest makes of each model that is not built in."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.engine.contracts import Market
from funding_bt.engine.job import Job
from funding_bt.engine.leaks.model_check import ModelCheck
from funding_bt.engine.leaks.origins import CheckedSeries, choose_contracts
from funding_bt.engine.leaks.replay import Replay, aligned, forecast_values
from funding_bt.engine.training import Training
from funding_bt.market.series import Series
from funding_bt.models.custom.wrappers import CustomModel
from funding_bt.runs.table import ForecastBlock
from funding_bt.times import HOUR


class SampledForecasts(NamedTuple):
    """What the run itself forecast for one contract, kept to be compared."""

    model: str
    task: tuple[str, str, int, int]  # venue, symbol, and the lead and horizon in seconds or 0
    origin: Ints
    values: Floats


@dataclass(frozen=True)
class LeakSample:
    """The models and contracts that are checked. It goes to the workers with the job."""

    models: frozenset[str]
    contracts: frozenset[tuple[str, str]]

    def take(self, block: ForecastBlock) -> list[SampledForecasts]:
        """Return what the check needs of a block, which for most is nothing."""
        key = block.task_key
        if block.model not in self.models or key[:2] not in self.contracts or not len(block):
            return []
        task = (*key[:2], round(key.lead_hours * HOUR), round(key.horizon_hours * HOUR))
        return [SampledForecasts(block.model, task, block.origin, forecast_values(block))]


class LeakCheck:
    """A run's check. Create it before any model runs, and call `leaks` when they all have."""

    def __init__(self, market: Market, job: Job) -> None:
        self._market, self._job, self._started = market, job, time.monotonic()
        self._models = {
            name: model.detached()
            for name, model in job.models.items()
            if job.check_leaks and isinstance(model, CustomModel)
        }
        self._contracts = choose_contracts(market.contracts) if self._models else []
        names = frozenset((each.venue, each.symbol) for each in self._contracts)
        self.sample = LeakSample(frozenset(self._models), names)

    def leaks(self, sampled: Sequence[SampledForecasts], training: Training) -> dict[str, str]:
        """Return the models that leak, each with a clause that says what was seen."""
        if not sampled:
            return {}
        seconds = (time.monotonic() - self._started) / len(self._models)
        listings = [series for contract in self._contracts for series in contract.series.get()]
        share, found = len(self._contracts) / len(self._market.contracts), {}
        for name, model in self._models.items():
            checked = self._matched(listings, [each for each in sampled if each.model == name])
            check = ModelCheck(model, Replay(name, self._market, self._job, training), [*checked])
            if leak := check.find_leak(seconds, share):
                found[name] = leak
        return found

    def _matched(
        self, listings: list[Series], sampled: list[SampledForecasts]
    ) -> Iterator[CheckedSeries]:
        """Join each series and its targets with what the run forecast for them."""
        by_task = defaultdict(list)
        for each in sampled:
            by_task[each.task].append((each.origin, each.values))
        for series, spec in product(listings, self._job.specs):
            for shown, plan in self._job.schedule.plans(series, spec):
                targets = plan.targets
                task = (series.venue.name, series.symbol, targets.lead or 0, targets.horizon or 0)
                if shown is series and task in by_task:  # a cut series has no future to show
                    made_at, values = map(np.concatenate, zip(*by_task[task], strict=True))
                    values = aligned(targets.origin, made_at, values)
                    if not np.isnan(values).all():
                        yield CheckedSeries(series, targets, values)
