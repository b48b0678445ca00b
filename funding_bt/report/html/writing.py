"""Choosing the page that suits some runs, and writing it and its figures."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from funding_bt.arguments import Names, PathLike, as_list
from funding_bt.errors import InputError, unknown
from funding_bt.evaluation.run_set import open_runs
from funding_bt.files import check_suffix, write_file
from funding_bt.interrupts import awaited
from funding_bt.progress import stage, tracked
from funding_bt.report.figures.figure import IMAGE_FORMATS
from funding_bt.report.html.backtest_page import backtest_page
from funding_bt.report.html.page import Page, chart_library
from funding_bt.report.html.pnl_page import pnl_page
from funding_bt.runs.folder import MANIFEST, read_manifest
from funding_bt.strategy.folder import BookRun, read_books


def write_page(
    runs: Sequence[Any],
    out: PathLike,
    figures: PathLike | None,
    figure_format: str,
    baseline: Names | None,
    loss: str | None,
) -> Path:
    """Write the page of `runs` to `out`, and its figures into the folder `figures` if given."""
    path = check_suffix(out, ["html"])
    if figure_format not in IMAGE_FORMATS:
        raise unknown("figure format", figure_format, IMAGE_FORMATS)
    # Bundling the chart library takes over a second, and does not hold Python's lock.
    with ThreadPoolExecutor(1) as aside:
        library = aside.submit(chart_library)
        page = _page_of(runs, as_list(baseline), loss)
        stage("Writing the report")
        write_file(path, page.html(awaited(library)).encode())
    if figures is not None:
        for figure in tracked(page.figures, "Saving figures", len(page.figures)):
            figure.save(Path(figures) / f"{figure.name}.{figure_format}")
    return path


def _page_of(runs: Sequence[Any], baselines: list[str], loss: str | None) -> Page:
    if not any(map(_is_pnl_run, runs)):
        run_set = open_runs(runs)
        return backtest_page(run_set, run_set.design(baselines=baselines, loss=loss))
    if len(runs) > 1:
        raise InputError("A run of pnl has a report of its own. Name that run alone.")
    if baselines or loss:
        raise InputError("A run of pnl has no forecasts to test. Leave out --baseline and --loss.")
    return pnl_page(runs[0] if isinstance(runs[0], BookRun) else read_books(runs[0]))


def _is_pnl_run(item: Any) -> bool:
    if not isinstance(item, str | os.PathLike):
        return isinstance(item, BookRun)
    folder = Path(item).expanduser()
    return (folder / MANIFEST).is_file() and read_manifest(folder).kind == "pnl"
