"""`backtest`: from settings and data to a run."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from funding_bt.api.accounts import check_history, failures, recipe, write_up
from funding_bt.api.common import Names, PathLike, When, announce, as_list, check_suffix, log
from funding_bt.api.market import find_contracts
from funding_bt.api.run import Run, open_run
from funding_bt.api.settings import Settings, resolve_settings
from funding_bt.engine.executor import Executor, Threads, usable_cores
from funding_bt.engine.folder import REPORT
from funding_bt.engine.publishing import Destination, Staging
from funding_bt.engine.shelf import Shelf
from funding_bt.engine.survey import survey
from funding_bt.engine.walk import Job, Progress, walk_forward
from funding_bt.errors import InputError
from funding_bt.evaluation import thresholds as limits
from funding_bt.evaluation.panels import panels_of
from funding_bt.evaluation.parts import MemoryPart
from funding_bt.evaluation.sums import Tally, tally
from funding_bt.mechanism.columns import FullBlock
from funding_bt.models.interface import Model
from funding_bt.report.published import NO_REPLICATION

if TYPE_CHECKING:
    from funding_bt.api.refresh import Refresh


def backtest(
    venue: Names | None = None,
    *,
    data: Any = None,
    symbols: Names | None = None,
    all_symbols: bool | None = None,
    models: Any = None,
    leads: Names | None = None,
    horizons: Names | None = None,
    window: str | None = None,
    start: When | None = None,
    end: When | None = None,
    timezone: str | None = None,
    unit: str | None = None,
    columns: Mapping[str, str] | None = None,
    store: PathLike | None = None,
    fetch: bool | None = None,
    archive: bool | None = None,
    base_url: str | None = None,
    rules: PathLike | Mapping[str, Any] | None = None,
    sample: bool | None = None,
    simulation: Mapping[str, Any] | None = None,
    scenario: PathLike | None = None,
    out: PathLike | None = None,
    runs: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    grid: Sequence[Mapping[str, Any]] | None = None,
    thresholds: Sequence[Mapping[str, Any]] | None = None,
    report: bool | PathLike | None = None,
    compare: Mapping[str, Any] | None = None,
    published: Mapping[str, Any] | None = None,
    model_folder: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    default_runs: PathLike | None = None,
) -> Run:
    """Forecast every settlement from the one before it, with each model, and return the run.

    `leads` move the origin to that long before the settlement. `horizons` ask for the sum of the
    rates over that long after the origin. Both are durations, such as `1h` or `7d`.

    `models` holds names, functions and `Model` classes, or maps your own names to them.

    `data` is a path (of a file or a folder), a polars or pandas frame, or a list of them. Without
    it the store is used, after a download if `fetch`. Simulated data is used only if `sample` or
    `simulation` asks for it. Targets lie at or after `start` and before `end`. Arguments that are
    not None override the `scenario`.

    The run is written into exactly `out`, or into a dated folder under `runs`. If neither the
    call nor the scenario names one, it goes under `default_runs`, or else stays in memory.
    If the last run there had the same data, settings and code, it is returned, unless `force`.
    `progress` is called with the number of contracts done and their total.

    Raises `InputError` for bad settings or data, having written no run.
    """
    options = {
        "venue": venue, "data": data, "symbols": symbols, "all_symbols": all_symbols,
        "models": models, "leads": leads, "horizons": horizons,
        "window": window, "start": start, "end": end,
        "timezone": timezone, "unit": unit, "columns": columns,
        "store": store, "fetch": fetch, "archive": archive, "base_url": base_url,
        "rules": rules,
        "sample": sample, "simulation": simulation, "out": out, "runs": runs, "jobs": jobs,
        "cluster": cluster, "grid": grid, "thresholds": thresholds, "report": report,
        "compare": compare, "published": published, "model_folder": model_folder,
    }  # fmt: skip
    settings = resolve_settings(None if scenario is None else os.fspath(scenario), options)
    built = settings.built_models(models)
    settings.schedule()
    limits.check_names(settings.thresholds, built, [each.name for each in settings.venues()])
    destination = None
    if place := settings.out or settings.runs or default_runs:
        destination = Destination(Path(place).expanduser(), dated=not settings.out)
        destination.check()
    elif settings.cluster or settings.report is True:
        raise InputError("`cluster` and `report=True` need a run folder. Give `out` or `runs`.")
    if isinstance(settings.report, str):
        check_suffix(settings.report, ["html"])

    run = _run(settings, built, data, destination, force, progress)
    missed = limits.missed(settings.thresholds, run.leaderboard()) if settings.thresholds else []
    announce(missed, logging.ERROR)
    if settings.report:
        _write_report(run, settings.report)
    return replace(run, missed=missed)


def _run(
    settings: Settings,
    models: dict[str, Model],
    data: Any,
    destination: Destination | None,
    force: bool,
    progress: Progress | None,
) -> Run:
    with ExitStack() as stack:
        staging = stack.enter_context(destination.staging()) if destination else None
        job = Job(models, settings.schedule(), settings.questions())
        executor: Executor = Threads(settings.jobs or usable_cores())
        if staging:
            job = replace(job, shelf=Shelf(staging.scratch), deliver=partial(_write, staging))
        if staging and settings.cluster:
            from funding_bt.engine.cluster import connect

            executor = stack.enter_context(connect(settings.cluster, executor.jobs, staging.root))
            data = [_absolute(item) for item in as_list(data) or settings.data]
        refresh = _fetch(settings, job, progress) if settings.fetch else None

        notes = [NO_REPLICATION] if settings.published and settings.sample else []
        try:
            loaders = find_contracts(settings, data, executor, job.shelf, notes)
            market = survey(loaders, job.schedule, job.questions, executor, job.shelf, notes)
            check_history(market, settings, notes)
        finally:
            announce(notes)

        same = None if force or not destination else recipe(settings, models, market)
        if earlier := destination and same and _earlier_run(destination, same):
            manifest = earlier.manifest | {
                "failures": failures(settings, earlier.manifest["series"])
            }
        else:
            outcome = walk_forward(market, job, executor, progress)
            manifest = write_up(settings, models, market, outcome, notes)
        manifest["failures"] += refresh.stale(market.contracts) if refresh else []
        announce(manifest["failures"], logging.ERROR)
        if refresh:
            manifest["notes"] = list(dict.fromkeys(manifest["notes"] + refresh.notes))
            manifest["failures"] += refresh.failures

        if earlier:
            return replace(earlier, manifest=manifest, unchanged=True)
        if not (destination and staging):
            return Run(manifest, list(map(MemoryPart, outcome.delivered)))
        path = destination.publish(staging, manifest)
        tallies = [each for own in outcome.delivered for each in own]
        return Run(manifest, Run.parts_in(path), path, {(): tallies})


def _write(staging: Staging, number: int, blocks: list[FullBlock]) -> list[Tally]:
    """Scoring beside the models spares reading the forecasts back."""
    staging.write_part(number, blocks)
    return list(map(tally, panels_of(("", block) for block in blocks)))


def _absolute(item: Any) -> Any:
    """Workers have working folders of their own."""
    is_path = isinstance(item, str | os.PathLike) and item
    return Path(item).expanduser().absolute() if is_path else item


def _fetch(settings: Settings, job: Job, progress: Progress | None) -> "Refresh":
    from funding_bt.api.refresh import Refresh

    warm_up = max(job.schedule.window, *(model.span for model in job.models.values()))
    horizon = max(question.horizon or 0 for question in job.questions)
    return Refresh(settings, warm_up + horizon, progress)


def _earlier_run(destination: Destination, same: str) -> Run | None:
    """The last run in `destination`, if it has this recipe and still reads whole."""
    with suppress(InputError):
        run = open_run(destination.current())
        if run.manifest.get("recipe") == same:
            run.leaderboard()
            return run
    return None


def _write_report(run: Run, wanted: bool | str) -> None:
    from funding_bt.api.report import write_report

    inside = run.path / REPORT if run.path and wanted is True else None
    if not (inside and run.unchanged and inside.exists()):
        log.info(f"Wrote {write_report(run, out=inside or str(wanted))}")
