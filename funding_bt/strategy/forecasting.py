"""The first stage of `pnl`: the positions on offer, and every model's view of them."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from funding_bt.data.contracts import Loader
from funding_bt.engine.contracts import load_contracts
from funding_bt.engine.decisions import Decisions, until_known_delisted
from funding_bt.engine.job import Job
from funding_bt.engine.records import build_manifest, stale_contracts, undelivered
from funding_bt.engine.results import Means
from funding_bt.engine.runner import run_job
from funding_bt.engine.workspace import Workspace
from funding_bt.errors import InputError, listing
from funding_bt.market.series import Series
from funding_bt.models.custom.wrappers import panel_of
from funding_bt.notes import announce, announcing
from funding_bt.runs.manifest import Manifest, SeriesRecord
from funding_bt.strategy.hedges import Periods
from funding_bt.strategy.legs import Leg, find_legs
from funding_bt.strategy.settings import BASELINE, ORACLE, BookRequest
from funding_bt.strategy.universe import Universe, build_universe
from funding_bt.times import DAY, format_duration, format_time, parse_time

_LEAST_FORECAST = 0.95  # a model that forecasts fewer of the candidates gets a note

Forecasts = Mapping[str, Sequence[Means]]  # by model


def forecast_decisions(
    books: BookRequest, schedule: Decisions, workspace: Workspace
) -> tuple[Manifest, Universe, Forecasts]:
    """Load the market, find its positions, and forecast every candidate with every model."""
    request, executor, notes = books.request, workspace.executor, list[str]()
    job = Job(request.models, schedule, [books.spec], workspace.staging, means_only=True)
    with announcing(notes):
        selection = workspace.select_contracts(notes)
        loaders = [partial(_load_as_known, loader) for loader in selection.loaders]
        market = load_contracts(loaders, job, executor, notes)
    legs = find_legs(market.contracts, schedule, books.horizon, executor)
    periods = _periods(legs, schedule, books)
    universe = build_universe(legs, periods, books.kinds, executor, prices_given=books.prices_given)
    if not universe.candidate.any():
        raise InputError(
            f"No {listing(books.kinds)} position is ever a candidate. Check --position, and that "
            "the venues share assets and dates."
        )

    within_data = replace(schedule, start=int(periods.times[0]), end=int(periods.times[-1]) + 1)
    results = run_job(market, replace(job, schedule=within_data), executor)
    results.origins_without_bars.clear()  # a decision has no lead that the user asked for
    manifest = build_manifest(request, market, results, [*notes, *universe.notes])
    made: dict[str, list[Means]] = {model: [] for model in request.models}
    for means in (means for means in results.means if len(means.value)):
        made[means.model].append(means)
    # A model that failed throughout gets no book, rather than one that seems to hold cash.
    forecasts = {model: means for model, means in made.items() if means or model == BASELINE}
    # All books wait for the models that need training data, so that they cover the same days.
    for model in (model for model in forecasts if panel_of(request.models[model])):
        universe = universe.since(min(int(means.decisions[0]) for means in forecasts[model]))
    forecasts[ORACLE] = [leg.oracle for leg in legs]

    remarks = _survivors_only(manifest.series, notes + selection.fetch_notes)
    remarks += _few_forecasts(forecasts, universe.periods)
    failures = undelivered(request.settings, manifest.series)
    failures += stale_contracts(request, manifest.series)
    announce(remarks)
    announce(failures, logging.ERROR)  # the fetch has logged its own
    manifest = structs.replace(
        manifest,
        kind="pnl",
        notes=manifest.notes + remarks + selection.fetch_notes,
        failures=failures + selection.fetch_failures,
    )
    return manifest, universe, forecasts


def _load_as_known(loader: Loader, notes: list[str]) -> list[Series]:
    return [until_known_delisted(series) for series in loader(notes)]


def _periods(legs: Sequence[Leg], schedule: Decisions, books: BookRequest) -> Periods:
    """Return the decisions from when every model has its window, until the data ends."""
    if not legs:
        raise InputError("Every contract in the data is delisted. Pass data of a live one.")
    first, last = min(leg.key.first for leg in legs), max(leg.last for leg in legs)
    warm_up = max(schedule.window, *(model.span for model in books.request.models.values()))
    earliest = min((int(leg.decisions[0]) for leg in legs if len(leg.decisions)), default=last)
    times = schedule.between(max(first + warm_up, earliest), last - 1)
    if not len(times):
        raise InputError(
            f"There is no decision to make: the data runs from {format_time(first)} to "
            f"{format_time(last)}, and its warm-up takes {format_duration(warm_up)}. Pass more "
            "data, widen --start and --end, or give a shorter --window or --rebalance."
        )
    return Periods(times, np.minimum(times + schedule.every, last))


def _survivors_only(records: Sequence[SeriesRecord], said: Sequence[str]) -> list[str]:
    """Note the venues on which no contract ever ends, unless what was `said` already settles it.

    The store may have said the same. A contract that was dead throughout has a note, and no record.
    """
    by_venue = defaultdict(list)
    for record in (record for record in records if not record.simulated):
        by_venue[record.venue].append(parse_time(record.last))
    venues = [name for name, ends in by_venue.items() if max(ends) - min(ends) <= 2 * DAY]
    settled = [text for text in said if "survivors" in text or "while it was delisted" in text]
    venues = [name for name in venues if not any(name in text for text in settled)]
    note = (
        f"No contract on {listing(venues)} ever ends, so the data seems to hold survivors only. "
        "A real book would also have held some that were delisted."
    )
    return [note] if venues else []


def _few_forecasts(forecasts: Forecasts, periods: Periods) -> list[str]:
    """Note the models that had to choose among fewer candidates than there were."""
    counts = {
        model: sum(np.count_nonzero(np.isin(each.decisions, periods.times)) for each in expected)
        for model, expected in forecasts.items()
    }
    return [
        f"{model} forecast only {count / counts[ORACLE]:.0%} of the candidates, and could hold no "
        "others, which its result reflects."
        for model, count in counts.items()
        if count < _LEAST_FORECAST * counts[ORACLE]
    ]
