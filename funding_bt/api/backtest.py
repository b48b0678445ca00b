"""`backtest`: from settings and data to a run."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from funding_bt.api.run import Run
from funding_bt.arguments import Names, PathLike, When
from funding_bt.engine.backtest import make_run
from funding_bt.engine.runner import Progress
from funding_bt.engine.settings import resolve_settings
from funding_bt.errors import InputError
from funding_bt.evaluation import thresholds as limits
from funding_bt.files import check_suffix
from funding_bt.notes import announce, log
from funding_bt.runs.folder import REPORT
from funding_bt.runs.publishing import Destination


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
    limits.check_names(settings.thresholds, built, [each.name for each in settings.venues()])
    destination = None
    if place := settings.out or settings.runs or default_runs:
        destination = Destination(Path(place).expanduser(), dated=not settings.out)
        destination.check()
    elif settings.cluster or settings.report is True:
        raise InputError("`cluster` and `report=True` need a run folder. Give `out` or `runs`.")
    if isinstance(settings.report, str):
        check_suffix(settings.report, ["html"])

    run = make_run(settings, built, data, destination, force, progress)
    missed = limits.missed(settings.thresholds, run.leaderboard()) if settings.thresholds else []
    announce(missed, logging.ERROR)
    if settings.report:
        _write_report(run, settings.report)
    return replace(run, missed=missed)


def _write_report(run: Run, wanted: bool | str) -> None:
    from funding_bt.api.report import write_report

    inside = run.path / REPORT if run.path and wanted is True else None
    if not (inside and run.unchanged and inside.exists()):
        log.info(f"Wrote {write_report(run, out=inside or str(wanted))}")
