"""Making a backtest's run: load, forecast, record and publish, unless the last run still stands."""

import logging
from contextlib import suppress
from dataclasses import replace

import polars as pl
from msgspec import structs

from funding_bt import times
from funding_bt.data.loading import Selection
from funding_bt.engine.contracts import load_contracts
from funding_bt.engine.history import check_history
from funding_bt.engine.job import Job
from funding_bt.engine.live import outlook_of
from funding_bt.engine.records import build_manifest, recipe, stale_contracts, undelivered
from funding_bt.engine.request import Request
from funding_bt.engine.runner import run_job
from funding_bt.engine.workspace import open_workspace
from funding_bt.errors import InputError
from funding_bt.evaluation.published import NO_REPLICATION
from funding_bt.evaluation.run_set import ScoredRun
from funding_bt.evaluation.thresholds import check_names
from funding_bt.files import check_suffix
from funding_bt.notes import announce, announcing
from funding_bt.runs.folder import OUTLOOK, SCORE_SUMS, part_files, read_manifest
from funding_bt.runs.parts import FilePart, MemoryPart, Part
from funding_bt.runs.publishing import Destination, Staging
from funding_bt.runs.reading import read_frame, read_run


def run_backtest(
    request: Request, destination: Destination | None, *, force: bool = False
) -> tuple[ScoredRun, bool]:
    """Return the run, and whether it is the unchanged last one in `destination`.

    Without a destination the run stays in memory.
    """
    settings = request.settings
    venues = [venue.name for venue in settings.venues()]
    check_names(settings.thresholds, request.models, venues, settings.baseline)
    if isinstance(settings.report, str):
        check_suffix(settings.report, ["html"])
    with open_workspace(request, destination) as workspace:
        staging = workspace.staging
        job = Job(request.models, settings.schedule(), settings.specs(), staging)
        reusable = None if force else destination
        notes = [NO_REPLICATION] if settings.published and settings.sample else []
        with announcing(notes):
            selection = workspace.select_contracts(notes)
            # The store's checksums can show that nothing changed, before any row is read.
            store_recipe = recipe(request, selection.identity)
            if last := _last_run(reusable, "store_recipe", store_recipe):
                notes[:] = last.record.notes
                return _with_news(last, request, selection), True
            market = load_contracts(selection.loaders, job, workspace.executor, notes)
            check_history(market, settings, notes)
        if last := _last_run(reusable, "recipe", recipe(request, market.identity)):
            return _with_news(last, request, selection), True

        results = run_job(market, job, workspace.executor)
        manifest = build_manifest(request, market, results, notes)
        manifest.store_recipe = store_recipe
        run = ScoredRun(manifest, [*map(MemoryPart, results.parts)])
        if request.data.current and settings.schedule().end > times.now():
            run = replace(run, outlook=outlook_of(market, request, workspace.executor, job.scratch))
        run = _with_news(run, request, selection)
        if destination and staging:
            run = _publish(run, pl.concat(results.score_sums), staging, destination)
        return run, False


def _publish(
    run: ScoredRun, score_sums: pl.DataFrame, staging: Staging, destination: Destination
) -> ScoredRun:
    """Complete the staged folder, move it into place, and return the run as it is there."""
    files = run.record.files | {SCORE_SUMS: staging.write_frame(SCORE_SUMS, score_sums)}
    if run.outlook is not None:
        files[OUTLOOK] = staging.write_frame(OUTLOOK, run.outlook)
    manifest = structs.replace(run.record, files=files, previous=destination.last_name())
    staged = list(map(FilePart.at, part_files(staging.run)))
    path = destination.publish(staging, manifest)
    parts: list[Part] = [
        replace(part, path=path.resolve() / part.path.relative_to(staging.run)) for part in staged
    ]
    return ScoredRun(manifest, parts, path, run.outlook, {(): score_sums})


def _last_run(destination: Destination | None, key: str, wanted: str | None) -> ScoredRun | None:
    """Return the last run in `destination`, if it is undamaged and has that recipe under `key`."""
    with suppress(InputError, FileNotFoundError):
        if destination and wanted and getattr(read_manifest(destination.current()), key) == wanted:
            folder = destination.current()
            # The recipe covers the code, so the stored sums are what scoring would give again.
            return ScoredRun(
                **vars(read_run(folder)), score_sums={(): read_frame(folder / SCORE_SUMS)}
            )
    return None


def _with_news(run: ScoredRun, request: Request, selection: Selection) -> ScoredRun:
    """Set the run's failures as of this call: what it lacks, stale data, and what a fetch said."""
    series = run.record.series
    failures = undelivered(request.settings, series) + stale_contracts(request, series)
    announce(failures, logging.ERROR)  # the fetch has logged its own
    notes = list(dict.fromkeys(run.record.notes + selection.fetch_notes))
    failures += selection.fetch_failures
    return replace(run, record=structs.replace(run.record, notes=notes, failures=failures))
