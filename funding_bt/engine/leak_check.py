"""The leak check that every backtest makes of each model that is not built in.

A few origins of a few contracts are forecast again, from the run's data cut at the origin. A model
that answers as it did in the run passes. One that does not may only be random, or remember earlier
calls, so it is tried further: it leaks if rewriting the data after the origin moves its forecasts
by far more than repeating the same call does.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, product, zip_longest
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Floats, Ints
from funding_bt.engine.contracts import LoadedContract, Market
from funding_bt.engine.job import Job
from funding_bt.engine.leak_replay import Asked, Change, Replay, aligned, figures_of, rewritten
from funding_bt.engine.training import Training
from funding_bt.market.series import Series
from funding_bt.mechanism.symbols import asset_of
from funding_bt.models.custom.wrappers import AllOrigins, CustomModel, panel_of
from funding_bt.models.interface import Targets
from funding_bt.progress import stage
from funding_bt.runs.table import ForecastBlock
from funding_bt.times import DAY, HOUR, format_time

TOLERANCE = 1e-4  # as a share of the deviation of a contract's rates
NOISE_FACTOR = 8  # how many times the spread of repeated calls a change must be, to be a leak
CONTRACTS_A_VENUE = 4

# After the first origins, checking goes on for a share of the run's time, or for a moment.
_SURE_PROBES = 2
_TIME_SHARE, _LEAST_SECONDS = 0.04, 2.0
_FEWEST_REPEATS, _MOST_REPEATS = 4, 24
_LEAST_DEVIATION = 1e-5
_NEARBY = 2 * DAY  # how much is kept on each side of an origin that is tried further
_WEEK, _MONDAY = 7 * DAY, 4 * DAY


class Sighting(NamedTuple):
    """The figures of the forecasts that a model made of one contract in the run itself."""

    model: str
    contract: tuple[str, str]
    lead_and_horizon: tuple[int, int]  # in seconds, and zero where there is none
    origin: Ints
    figures: Floats


@dataclass(frozen=True)
class Watchlist:
    """The models and contracts that are checked. It goes to the workers with the job."""

    models: frozenset[str]
    contracts: frozenset[tuple[str, str]]

    def sightings(self, block: ForecastBlock) -> list[Sighting]:
        """Return what the check needs of a block, which for most is nothing."""
        key = block.task_key
        if block.model not in self.models or key[:2] not in self.contracts or not len(block):
            return []
        asked = (round(key.lead_hours * HOUR), round(key.horizon_hours * HOUR))
        return [Sighting(block.model, key[:2], asked, block.origin, figures_of(block))]


class LeakCheck:
    """Create it before any model runs, and call `leaks` when they all have."""

    def __init__(self, market: Market, job: Job) -> None:
        self._market, self._job, self._started = market, job, time.monotonic()
        self._models = {
            name: model.detached()
            for name, model in job.models.items()
            if job.check_leaks and isinstance(model, CustomModel)
        }
        self._contracts = _watched(market.contracts) if self._models else []
        names = frozenset((each.venue, each.symbol) for each in self._contracts)
        self.watchlist = Watchlist(frozenset(self._models), names)

    def leaks(self, sightings: Sequence[Sighting], training: Training) -> dict[str, str]:
        """Return the models that leak, each with a clause that says what was seen."""
        if not sightings:
            return {}
        seconds = (time.monotonic() - self._started) / len(self._models)
        listings = [series for contract in self._contracts for series in contract.series.get()]
        share = len(self._contracts) / len(self._market.contracts)
        found = {}
        for name, model in self._models.items():
            subjects = list(self._subjects(listings, [s for s in sightings if s.model == name]))
            replay = Replay(name, self._market, self._job, training)
            if subjects and (leak := _Trial(model, replay, subjects).run(seconds, share)):
                found[name] = leak
        return found

    def _subjects(self, listings: list[Series], seen: list[Sighting]) -> Iterator["_Subject"]:
        by_task = defaultdict(list)
        for sighting in seen:
            task = sighting.contract + sighting.lead_and_horizon
            by_task[task].append((sighting.origin, sighting.figures))
        for series, spec in product(listings, self._job.specs):
            for shown, plan in self._job.schedule.plans(series, spec):
                task = (series.venue.name, series.symbol, *_lead_and_horizon(plan.targets))
                if shown is series and task in by_task:  # a cut series has no future to show
                    made_at, figures = map(np.concatenate, zip(*by_task[task], strict=True))
                    figures = aligned(plan.targets.origin, made_at, figures)
                    if not np.isnan(figures).all():
                        yield _Subject(series, plan.targets, figures)


def _lead_and_horizon(targets: Targets) -> tuple[int, int]:
    return targets.lead or 0, targets.horizon or 0


class _Subject(NamedTuple):
    """A series, its targets at one lead and horizon, and the run's figures for them."""

    series: Series
    targets: Targets
    figures: Floats

    def between(self, first: int, last: int) -> "_Subject":
        rows = slice(*self.targets.origin.searchsorted((first, last + 1)))
        return _Subject(self.series, self.targets.take(rows), self.figures[rows])


class _Probe(NamedTuple):
    """An origin to try. `share_before` of the period precedes it. A `sure` one is always tried."""

    subjects: list[_Subject]
    moment: int
    share_before: float
    sure: bool


@dataclass(frozen=True)
class _Trial:
    """The check of one model."""

    model: CustomModel
    replay: Replay
    subjects: list[_Subject]

    def run(self, seconds: float, share: float) -> str | None:
        """Try origins until one shows a leak or time is up.

        The model took about `seconds` in the run, and `share` of the contracts are watched.
        """
        budget = max(_LEAST_SECONDS, _TIME_SHARE * seconds)
        deadline, model = time.monotonic() + budget, self.model.detached()
        whole_cost = seconds * (1 if model.pools else share) if self._is_whole_series else 0
        # A refit shows what fits at later cutoffs left behind, at about the cost of one of them.
        fits = len(self.replay.training.fits.get(self.replay.name, ()))
        refit = fits > 1 and seconds / fits < budget
        for number, (subjects, moment, share_before, sure) in enumerate(_probes(self.subjects)):
            if not sure and time.monotonic() + share_before * whole_cost > deadline:
                continue
            stage(f"Checking {self.replay.name} for leaks")
            replay = replace(self.replay, refit=refit and number == 0)
            if not self._repeats_from_cut(model, replay, subjects, moment) and (
                leak := self._investigate(replay, subjects, moment)
            ):
                return leak
        return None

    @property
    def _is_whole_series(self) -> bool:
        """Whether the model may rightly depend on which earlier origins it is asked about."""
        return isinstance(self.model, AllOrigins)

    def _repeats_from_cut(
        self, model: CustomModel, replay: Replay, subjects: list[_Subject], moment: int
    ) -> bool:
        cut = _within(subjects, 0 if self._is_whole_series else moment, moment)
        again = replay.figures(model, [[each[:2]] for each in cut], moment)
        made = [np.where(np.isinf(figures), np.nan, figures) for figures in again]
        return bool(_gaps(cut, [each.figures for each in cut], made).max() <= TOLERANCE)

    def _investigate(self, replay: Replay, subjects: list[_Subject], moment: int) -> str | None:
        """Describe the leak, if forecasts made by `moment` depend on the data after it."""
        panel, horizon = panel_of(self.model), subjects[0].targets.horizon or 0
        last = moment + _NEARBY + (panel.refit_seconds if panel and replay.refit else 0)
        for end in (last + horizon + DAY, 2**62):  # some leaks need all the data, to run at all
            nearby = _within(subjects, 0 if self._is_whole_series else moment - _NEARBY, last)
            attempt = partial(self._attempt, replay, nearby, moment, end)
            real = attempt()
            if not any(np.isinf(figures).any() for figures in real):
                break
        noise, repeats, started = 0.0, 0, time.monotonic()
        for change in (
            partial(rewritten, moment=moment, shift=3e-3),
            partial(rewritten, moment=moment, shift=-1e-3),
            partial(rewritten, moment=moment, shift=1e-4, retime=True),
        ):
            gaps = _gaps(nearby, real, attempt(change))
            while gaps.max() > max(TOLERANCE, NOISE_FACTOR * noise):
                hurried = repeats >= _FEWEST_REPEATS and time.monotonic() > started + _LEAST_SECONDS
                if hurried or repeats == _MOST_REPEATS:
                    series = nearby[gaps.argmax()].series
                    return (
                        f"it leaks. What it forecast for {series.venue.name} {series.symbol} by "
                        f"{format_time(moment)} changes with the data after that time, so none of "
                        "its forecasts is kept"
                    )
                noise, repeats = max(noise, _gaps(nearby, real, attempt()).max()), repeats + 1
        return None

    def _attempt(
        self,
        replay: Replay,
        subjects: list[_Subject],
        moment: int,
        end: int,
        change: Change | None = None,
    ) -> list[Floats]:
        """Forecast with a fresh copy of the model, and return the figures up to `moment`."""
        by_venue = groupby(subjects, lambda each: each.series.venue.name)
        calls: list[Asked] = [[each[:2] for each in group] for _, group in by_venue]
        figures = replay.figures(self.model.detached(), calls, end, change)
        pairs = zip(figures, subjects, strict=True)
        return [made[each.targets.origin <= moment] for made, each in pairs]


def _watched(contracts: Sequence[LoadedContract]) -> list[LoadedContract]:
    """Choose contracts on each venue, evenly from the longest down. Shared assets come first."""
    listed = Counter(asset for _, asset in {(c.venue, asset_of(c.symbol)) for c in contracts})
    chosen = []
    for _, group in groupby((each for each in contracts if each.targets), lambda c: c.venue):
        ranked = sorted(group, key=lambda each: (-listed[asset_of(each.symbol)], -each.targets))
        chosen += ranked[:: -(-len(ranked) // CONTRACTS_A_VENUE)]
    return chosen


def _probes(subjects: list[_Subject]) -> Iterator[_Probe]:
    """Yield the origins to try, taking the leads and horizons in turn."""
    by_question = defaultdict(list)
    for subject in subjects:
        by_question[_lead_and_horizon(subject.targets)].append(subject)
    return filter(None, chain(*zip_longest(*map(_probes_of_question, by_question.values()))))


def _probes_of_question(subjects: list[_Subject]) -> list[_Probe]:
    """Choose the origins at which leaks show best, the cheap early ones first.

    Models often refit at their first origin or as a week starts, where an outcome that has not
    settled shows. A look at the next rate shows best before a large move.
    """
    origins = [each.targets.origin[~np.isnan(each.figures[:, 0])] for each in subjects]

    def before_largest_move(number: int, share: float) -> int:
        series, made = subjects[number % len(subjects)].series, origins[number % len(subjects)]
        moves = np.abs(np.diff(series.rate, append=series.rate[-1]))
        stop = max(3, int(share * len(made)))
        span = made[min(stop // 3, len(made) - 1) : stop]
        return int(span[moves[series.time.searchsorted(span, side="right") - 1].argmax()])

    every = np.unique(np.concatenate(origins))
    moments = [every[0], before_largest_move(0, 0.02)]
    for start in (0, _MONDAY):
        moments += [*every[(every + (subjects[0].targets.lead or 0)) % _WEEK == start][:1]]
        moments += [*every[every % _WEEK == start][:1]]
    moments += [before_largest_move(n, share) for n, share in enumerate((0.05, 0.15, 0.4, 1), 1)]
    moments += [each[0] for each in origins]
    return [
        _Probe(
            subjects, int(moment), every.searchsorted(moment) / len(every), number < _SURE_PROBES
        )
        for number, moment in enumerate(dict.fromkeys(moments))
    ]


def _within(subjects: list[_Subject], first: int, last: int) -> list[_Subject]:
    cut = (each.between(first, last) for each in subjects)
    return [each for each in cut if len(each.targets)]


def _gaps(subjects: list[_Subject], one: list[Floats], other: list[Floats]) -> Floats:
    """Return each subject's largest difference, in deviations of its rates.

    It is infinite if only one side declined a target. Targets that failed say nothing.
    """
    gaps = []
    for (series, targets, _), these, those in zip(subjects, one, other, strict=True):
        deviation = max(np.abs(series.rate - np.median(series.rate)).mean(), _LEAST_DEVIATION)
        answered = ~np.isinf(these[:, 0]) & ~np.isinf(those[:, 0])
        these, those = these[answered], those[answered]
        gap = np.nan_to_num(np.abs(these - those)).max(initial=0) / deviation
        same_rows = np.array_equal(np.isnan(these), np.isnan(those))
        gaps.append(gap / targets.settlements.max() if same_rows else np.inf)
    return np.array(gaps)
