"""`write_report`: a run's verdict, tables and figures as one page, and as images."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from funding_bt.api.boundary import public
from funding_bt.arguments import Names, PathLike, as_list
from funding_bt.errors import unknown
from funding_bt.evaluation.comparison import run_tests
from funding_bt.evaluation.passes import count_forecasts
from funding_bt.evaluation.run_set import open_runs
from funding_bt.files import check_suffix, write_file
from funding_bt.interrupts import awaited
from funding_bt.report.figures.figure import IMAGE_FORMATS
from funding_bt.report.html.latest_fans import FanCutter
from funding_bt.report.html.page import compose


@public
def write_report(
    *runs: Any,
    out: PathLike = "report.html",
    figures: PathLike | None = None,
    figure_format: str = "svg",
    baseline: Names | None = None,
    loss: str | None = None,
) -> Path:
    """Write one HTML page that needs no network, and return its path.

    `runs`, `baseline` and `loss` are as for `compare`. Each figure is also written into the folder
    `figures`, if that is given, as `svg` or `png`.
    """
    path = check_suffix(out, ["html"])
    if figure_format not in IMAGE_FORMATS:
        raise unknown("figure format", figure_format, IMAGE_FORMATS)
    run_set = open_runs(runs)
    design = run_set.design(baselines=as_list(baseline), loss=loss)
    with ThreadPoolExecutor(1) as aside:
        library = aside.submit(_chart_library)
        counts = count_forecasts(run_set.sources)
        cutter = FanCutter.within_budget(counts)
        findings = run_tests(run_set.sources, design, run_set.baselines, cutter, counts)
        manifests = {label: msgspec.to_builtins(run.record) for label, run in run_set.runs.items()}
        page = compose(findings, manifests, run_set.skips(), run_set.failures())
        write_file(path, page.html(awaited(library)).encode())
    for figure in page.figures if figures is not None else ():
        image = Path(figures or ".").expanduser() / f"{figure.name}.{figure_format}"
        write_file(image, figure.image(figure_format))
    return path


@cache
def _chart_library() -> str:
    """Vega, Vega-Lite and vega-embed, from the copies inside vl-convert."""
    import vl_convert

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]
