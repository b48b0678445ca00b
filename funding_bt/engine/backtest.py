"""Making a backtest's run: load, forecast, record and publish, unless the last run still stands."""

import logging
from contextlib import suppress
from dataclasses import replace
from io import BytesIO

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
from funding_bt.runs.folder import OUTLOOK, part_files, read_manifest
from funding_bt.runs.manifest import Manifest
from funding_bt.runs.parts import FilePart, MemoryPart, Part
from funding_bt.runs.publishing import Destination
from funding_bt.runs.reading import StoredRun, read_run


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
        with announcing(
            [NO_REPLICATION] if settings.published and settings.sample else []
        ) as notes:
            selection = workspace.select_contracts(notes)
            # The store's checksums can show that nothing changed, before any row is read.
            store_recipe = recipe(request, selection.identity)
            if last := _last_run(reusable, "store_recipe", store_recipe):
                notes[:] = last.record.notes
                return _reused(request, last, selection), True
            market = load_contracts(selection.loaders, job, workspace.executor, notes)
            check_history(market, settings, notes)
        if last := _last_run(reusable, "recipe", recipe(request, market.identity)):
            return _reused(request, last, selection), True

        results = run_job(market, job, workspace.executor)
        manifest = build_manifest(request, market, results, notes)
        manifest = _with_todays_news(request, manifest, manifest.failures, selection)
        manifest.store_recipe = store_recipe
        outlook = None
        if request.data.current and settings.schedule().end > times.now():
            outlook = outlook_of(market, request, workspace.executor, job.scratch)
        if not (destination and staging):
            return ScoredRun(manifest, [*map(MemoryPart, results.parts)], None, outlook), False

        if outlook is not None:
            manifest.files[OUTLOOK] = staging.write(OUTLOOK, _as_parquet(outlook))
        manifest.previous = destination.last_name()
        staged = list(map(FilePart.at, part_files(staging.run)))
        path = destination.publish(staging, manifest)
    parts: list[Part] = [
        replace(part, path=path.resolve() / part.path.relative_to(staging.run)) for part in staged
    ]
    return ScoredRun(manifest, parts, path, outlook, {(): pl.concat(results.score_sums)}), False


def _last_run(destination: Destination | None, key: str, wanted: str | None) -> StoredRun | None:
    """Return the last run in `destination`, if it is undamaged and has that recipe under `key`."""
    with suppress(InputError, FileNotFoundError):
        if destination and wanted and getattr(read_manifest(destination.current()), key) == wanted:
            return read_run(destination.current())
    return None


def _reused(request: Request, last: StoredRun, selection: Selection) -> ScoredRun:
    failures = undelivered(request.settings, last.record.series)
    manifest = _with_todays_news(request, last.record, failures, selection)
    return ScoredRun(manifest, last.parts, last.path, last.outlook)


def _with_todays_news(
    request: Request, manifest: Manifest, failures: list[str], selection: Selection
) -> Manifest:
    """Add what depends on when the call is made: stale data, and what its fetch reported."""
    failures = failures + stale_contracts(request, manifest.series)
    announce(failures, logging.ERROR)  # the fetch has logged its own
    notes = list(dict.fromkeys(manifest.notes + selection.fetch_notes))
    return structs.replace(manifest, notes=notes, failures=failures + selection.fetch_failures)


def _as_parquet(table: pl.DataFrame) -> bytes:
    content = BytesIO()
    table.write_parquet(content)
    return content.getvalue()
