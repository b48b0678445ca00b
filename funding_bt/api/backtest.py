"""`backtest`: from settings and data to a run."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from funding_bt.api.accounts import check_history, write_up
from funding_bt.api.common import Names, PathLike, When, announce, as_list
from funding_bt.api.market import load_market
from funding_bt.api.run import Run, open_run
from funding_bt.api.settings import resolve_settings
from funding_bt.engine.executor import Threads, usable_cores
from funding_bt.engine.folder import Destination
from funding_bt.engine.walk import Job, Progress, walk_forward


def backtest(
    venue: Names | None = None,
    *,
    data: Any = None,
    symbols: Names | None = None,
    all_symbols: bool | None = None,
    models: Names | None = None,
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
    progress: Progress | None = None,
    default_runs: PathLike | None = None,
) -> Run:
    """Forecast every settlement from the one before it, with each model, and return the run.

    `leads` move the origin to that long before the settlement. `horizons` ask for the sum of the
    rates over that long after the origin. Both are durations, such as `1h` or `7d`.

    `data` is a path (of a file or a folder), a polars or pandas frame, or a list of them. Without
    it the store is used, after a download if `fetch`. Simulated data is used only if `sample` or
    `simulation` asks for it. Targets lie at or after `start` and before `end`. Arguments that are
    not None override the `scenario`.

    The run is written into exactly `out`, or into a dated folder under `runs`. If neither the
    call nor the scenario names one, it goes under `default_runs`, or else stays in memory.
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
    }  # fmt: skip
    settings = resolve_settings(None if scenario is None else os.fspath(scenario), options)
    schedule = settings.schedule()
    built = settings.built_models()
    destination = None
    if place := settings.out or settings.runs or default_runs:
        destination = Destination(Path(place).expanduser(), dated=not settings.out)
        destination.check()

    refresh = None
    if settings.fetch:
        from funding_bt.api.refresh import Refresh

        warm_up = max(schedule.window, *(model.span for model in built.values()))
        warm_up += max(question.horizon or 0 for question in settings.questions())
        refresh = Refresh(settings, warm_up, progress)
    executor = Threads(settings.jobs or usable_cores())
    notes: list[str] = []
    try:
        market = load_market(settings, as_list(data) or settings.data, executor, notes)
        check_history(market, settings, schedule, notes)
    finally:
        announce(notes)

    with destination.staging() if destination else nullcontext() as folder:
        job = Job(built, schedule, settings.questions(), folder)
        outcome = walk_forward(market, job, executor, progress)
        manifest = write_up(settings, job, outcome, notes)
        manifest["failures"] += refresh.stale(market) if refresh else []
        announce(manifest["failures"], logging.ERROR)
        if refresh:
            manifest["notes"] += refresh.notes
            manifest["failures"] += refresh.failures
        if destination and folder:
            return open_run(destination.publish(folder, manifest))
    return Run(manifest, [table.lazy() for table in outcome.tables])
