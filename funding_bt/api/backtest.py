"""`backtest`: from settings and data to a run."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from funding_bt.api.accounts import check_history, write_up
from funding_bt.api.market import load_market
from funding_bt.api.run import PathLike, Run, open_run
from funding_bt.api.settings import resolve_settings
from funding_bt.engine.executor import Threads, usable_cores
from funding_bt.engine.folder import Destination
from funding_bt.engine.walk import Job, Progress, walk_forward
from funding_bt.errors import counted
from funding_bt.market.simulator import Simulation
from funding_bt.models.registry import build_model

MOST_NOTES_LOGGED = 12

log = logging.getLogger("funding_bt")


def backtest(
    venue: str | Sequence[str] | None = None,
    *,
    data: Any = None,
    symbols: str | Sequence[str] | None = None,
    models: str | Sequence[str] | None = None,
    window: str | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    timezone: str | None = None,
    unit: str | None = None,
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

    `data` is a path (of a file or a folder), a polars or pandas frame, or a list of them.
    Simulated data is used only if `sample` or `simulation` asks for it. Targets lie at or after
    `start` and before `end`. Arguments that are not None override the `scenario`.

    The run is written into exactly `out`, or into a dated folder under `runs`. If neither the
    call nor the scenario names one, it goes under `default_runs`, or else stays in memory.
    `progress` is called with the number of series done and their total.

    Raises `InputError` for bad settings or data, having written nothing.
    """
    items = None if data is None else list(data) if isinstance(data, list | tuple) else [data]
    labels = items and [
        item if isinstance(item, str | os.PathLike) else f"frame {number}"
        for number, item in enumerate(items, 1)
    ]
    options = {
        "venue": venue, "data": labels, "symbols": symbols, "models": models, "window": window,
        "start": start, "end": end, "timezone": timezone, "unit": unit, "sample": sample,
        "rules": Path(rules) if isinstance(rules, os.PathLike) else rules,
        "simulation": simulation, "out": out, "runs": runs, "jobs": jobs,
    }  # fmt: skip
    settings = resolve_settings(None if scenario is None else os.fspath(scenario), options)
    if settings.sample or settings.simulation:
        settings = replace(settings, sample=True, simulation=settings.simulation or Simulation())
    schedule = settings.schedule()
    built = {text: build_model(text, settings.window) for text in settings.models}
    destination = None
    if place := settings.out or settings.runs or default_runs:
        destination = Destination(Path(place).expanduser(), dated=not settings.out)
        destination.check()

    executor = Threads(settings.jobs or usable_cores())
    notes: list[str] = []
    market = load_market(settings, items or settings.data, executor, notes)
    try:
        check_history(market, settings, schedule, notes)
    finally:
        _log_notes(notes)
    with destination.staging() if destination else nullcontext() as folder:
        job = Job(built, schedule, folder)
        outcome = walk_forward(market, job, executor, progress)
        manifest = write_up(settings, job, outcome, notes)
        for failure in manifest["failures"]:
            log.error(failure)
        if destination and folder:
            return open_run(destination.publish(folder, manifest))
    return Run(manifest, [table.lazy() for table in outcome.tables])


def _log_notes(notes: list[str]) -> None:
    for note in notes[:MOST_NOTES_LOGGED]:
        log.warning(note)
    if more := len(notes[MOST_NOTES_LOGGED:]):
        log.warning(f"See the run's manifest, run.json, for {counted(more, 'more note')}.")
