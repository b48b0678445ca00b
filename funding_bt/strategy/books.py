"""Making a run of `pnl`: forecast at each decision, keep every book, and publish the results."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from funding_bt.data.contracts import Loader
from funding_bt.engine.contracts import load_contracts
from funding_bt.engine.decisions import Decisions, until_known_delisted
from funding_bt.engine.job import Job
from funding_bt.engine.records import build_manifest, stale_contracts, undelivered
from funding_bt.engine.results import Means
from funding_bt.engine.runner import run_job
from funding_bt.engine.workspace import Workspace, open_workspace
from funding_bt.errors import InputError, listing
from funding_bt.files import check_suffix
from funding_bt.market.series import Series
from funding_bt.models.custom.wrappers import panel_of
from funding_bt.notes import announce, announcing
from funding_bt.progress import tracked
from funding_bt.runs.manifest import Manifest, SeriesRecord
from funding_bt.runs.publishing import Destination
from funding_bt.strategy.evidence import check_names, with_evidence
from funding_bt.strategy.folder import TABLES, BookRun, as_parquet, ledger_files, ledger_part_name
from funding_bt.strategy.hedges import Periods
from funding_bt.strategy.ledger import Book, keep_book, ledger_table
from funding_bt.strategy.legs import Leg, as_matrix, find_legs
from funding_bt.strategy.performance import Performance
from funding_bt.strategy.settings import BASELINE, ORACLE, BookRequest
from funding_bt.strategy.universe import Universe, build_universe
from funding_bt.times import DAY, format_time, parse_time

PART_ROWS = 500_000
_LEAST_FORECAST = 0.95  # a model that forecasts fewer of the candidates gets a note

Forecasts = Mapping[str, Sequence[Means]]  # by model


def run_books(books: BookRequest, destination: Destination | None) -> BookRun:
    """Run each model under each policy. Without a destination the run stays in memory."""
    check_names(books.settings.thresholds, books.request.models)
    if isinstance(books.report, str):
        check_suffix(books.report, ["html"])
    elif books.report and destination is None:
        raise InputError("`report = true` needs a run folder. Give --out or --runs.")
    schedule = books.schedule()
    request = replace(books.request, data=replace(books.request.data, fetch_prices=True))
    with open_workspace(request, destination) as workspace:
        manifest, universe, forecasts = forecast_decisions(books, schedule, workspace)
        staging, performance = workspace.staging, Performance(universe, max(schedule.every, DAY))
        parts: list[bytes] = []
        kept = keep_books(forecasts, universe, books, performance)
        for number, group in enumerate(_in_parts(kept)):
            content, name = as_parquet(ledger_table(group, universe)), ledger_part_name(number)
            if staging:
                manifest.files[name] = staging.write(name, content)
            else:
                parts.append(content)
        table = with_evidence(
            performance.table(), performance.returns(), books.horizon / performance.step
        ).with_columns(simulated=pl.lit(manifest.simulated))
        run = BookRun(manifest, table, performance.years(), performance.returns_table(), parts)
        if not (destination and staging):
            return run
        for field, name in TABLES.items():
            manifest.files[name] = staging.write(name, as_parquet(getattr(run, field)))
        manifest.previous = destination.last_name()
        path = destination.publish(staging, manifest)
    return replace(run, ledger_parts=ledger_files(path, manifest), path=path)


def keep_books(
    forecasts: Forecasts, universe: Universe, books: BookRequest, performance: Performance
) -> Iterator[Book]:
    """Yield a book for each model and policy, adding each to `performance`."""

    def each_book() -> Iterator[Book]:
        for model, expected in forecasts.items():
            sums = as_matrix(expected, universe.legs, universe.periods.times)
            ranking = universe.rank(sums, books)
            for policy in books.policies:
                yield keep_book(model, ranking, policy, universe, books.borrow)

    for book in tracked(each_book(), "Keeping books", len(forecasts) * len(books.policies)):
        performance.add(book)
        yield book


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
            f"{format_time(last)}, and its first {warm_up / DAY:g} days are warm-up. Pass more "
            "data, widen --start and --end, or give a shorter --window or --rebalance."
        )
    return Periods(times, np.minimum(times + schedule.every, last))


def _in_parts(books: Iterable[Book]) -> Iterator[list[Book]]:
    """Group whole books into the parts of the ledger."""
    group, rows = list[Book](), 0
    for book in books:
        if rows >= PART_ROWS:
            yield group
            group, rows = [], 0
        group.append(book)
        rows += len(book.decision)
    yield group


def _survivors_only(records: Sequence[SeriesRecord], said: Sequence[str]) -> list[str]:
    """Note the venues on which no contract ever ends, unless the store has `said` so already."""
    by_venue = defaultdict(list)
    for record in (record for record in records if not record.simulated):
        by_venue[record.venue].append(parse_time(record.last))
    venues = [name for name, ends in by_venue.items() if max(ends) - min(ends) <= 2 * DAY]
    venues = [name for name in venues if not any(name in n and "survivors" in n for n in said)]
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
