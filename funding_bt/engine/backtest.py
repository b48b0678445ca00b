"""Making a run from resolved settings, unless the last one still stands."""

import logging
import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from funding_bt.api.run import Run, open_run
from funding_bt.arguments import as_list
from funding_bt.data.loading import find_contracts
from funding_bt.engine.contracts import Market, load_contracts
from funding_bt.engine.manifest import build_manifest, check_history, failures, recipe
from funding_bt.engine.runner import Job, Progress, walk_forward
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError
from funding_bt.evaluation.matrices import score_matrices
from funding_bt.evaluation.published import NO_REPLICATION
from funding_bt.evaluation.sums import ScoreSums, sum_scores
from funding_bt.models.custom.wrappers import check_portable
from funding_bt.models.interface import Model
from funding_bt.notes import announce
from funding_bt.parallel import Executor, Threads, usable_cores
from funding_bt.runs.folder import FORECASTS, part_files
from funding_bt.runs.parts import FilePart, MemoryPart
from funding_bt.runs.publishing import Destination, Staging
from funding_bt.runs.table import TableBlock
from funding_bt.scratch import ScratchStore

if TYPE_CHECKING:
    from funding_bt.data.refresh import Refresh


def make_run(
    settings: Settings,
    models: dict[str, Model],
    data: Any,
    destination: Destination | None,
    force: bool,
    progress: Progress | None,
) -> Run:
    """Without a `destination` the run stays in memory. `data` is the caller's, with any frames."""
    with ExitStack() as stack:
        staging = stack.enter_context(destination.staging()) if destination else None
        job = Job(models, settings.schedule(), settings.specs())
        executor: Executor = Threads(settings.jobs or usable_cores())
        if staging:
            job = replace(
                job, scratch=ScratchStore(staging.scratch), deliver=partial(_write, staging)
            )
        if staging and settings.cluster:
            from funding_bt.engine.cluster import connect

            check_portable(models)
            executor = stack.enter_context(connect(settings.cluster, executor.jobs, staging.root))
            data = [_absolute(item) for item in as_list(data) or settings.data]
        refresh = _fetch(settings, job, progress) if settings.fetch else None
        market, notes = _read_market(settings, data, job, executor)

        same = None if force or not destination else recipe(settings, models, market)
        if earlier := destination and same and _earlier_run(destination, same):
            own = earlier.manifest | {"failures": failures(settings, earlier.manifest["series"])}
            return replace(earlier, manifest=_up_to_date(own, market, refresh), unchanged=True)

        outcome = walk_forward(market, job, executor, progress)
        manifest = _up_to_date(
            build_manifest(settings, models, market, outcome, notes), market, refresh
        )
        if not (destination and staging):
            return Run(manifest, list(map(MemoryPart, outcome.delivered)))
        staged = list(map(FilePart.at, part_files(staging.run)))
        path = destination.publish(staging, manifest)
        parts = [replace(part, path=path.resolve() / FORECASTS / part.path.name) for part in staged]
        return Run(manifest, parts, path, {(): [each for own in outcome.delivered for each in own]})


def _read_market(
    settings: Settings, data: Any, job: Job, executor: Executor
) -> tuple[Market, list[str]]:
    notes = [NO_REPLICATION] if settings.published and settings.sample else []
    try:
        loaders = find_contracts(settings, data, executor, job.scratch, notes)
        market = load_contracts(loaders, job.schedule, job.specs, executor, job.scratch, notes)
        check_history(market, settings, notes)
    finally:
        announce(notes)
    return market, notes


def _up_to_date(
    manifest: dict[str, Any], market: Market, refresh: "Refresh | None"
) -> dict[str, Any]:
    """With what this call's fetch has to say. It has logged its own failures already."""
    failed = manifest["failures"] + (refresh.stale(market.contracts) if refresh else [])
    announce(failed, logging.ERROR)
    if refresh is None:
        return manifest
    notes = list(dict.fromkeys(manifest["notes"] + refresh.notes))
    return manifest | {"notes": notes, "failures": failed + refresh.failures}


def _write(staging: Staging, number: int, blocks: list[TableBlock]) -> list[ScoreSums]:
    """Scoring beside the models spares reading the forecasts back."""
    staging.write_part(number, blocks)
    return list(map(sum_scores, score_matrices(("", block) for block in blocks)))


def _absolute(item: Any) -> Any:
    """Workers have working folders of their own."""
    is_path = isinstance(item, str | os.PathLike) and item
    return Path(item).expanduser().absolute() if is_path else item


def _fetch(settings: Settings, job: Job, progress: Progress | None) -> "Refresh":
    from funding_bt.data.refresh import Refresh

    warm_up = max(job.schedule.window, *(model.span for model in job.models.values()))
    horizon = max(spec.horizon or 0 for spec in job.specs)
    return Refresh(settings, warm_up + horizon, progress)


def _earlier_run(destination: Destination, same: str) -> Run | None:
    """The last run in `destination`, if it has this recipe and still reads whole."""
    with suppress(InputError, FileNotFoundError):
        run = open_run(destination.current())
        if run.manifest.get("recipe") == same:
            run.leaderboard()
            return run
    return None
