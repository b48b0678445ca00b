"""Figures of the market itself: its venues' rules, how well they fit, and its gaps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from funding_bt.errors import counted
from funding_bt.mechanism.transform import Transform
from funding_bt.report.figures.charts import (
    amount,
    category,
    coloured,
    labelled_bars,
    layer,
    moment,
    panels,
    tip,
)
from funding_bt.report.figures.figure import RED, RULE, SLATE, Figure, Spec
from funding_bt.report.labels import Row
from funding_bt.runs.manifest import SeriesRecord
from funding_bt.times import parse_time

MOST_CONTRACTS = 30

_KERNEL_COLOURS = {"linear": SLATE, "equal": "#8ab17d"}


def mechanism_figures(records: Sequence[SeriesRecord]) -> Iterator[Figure]:
    """Yield each venue's commonest G and kernel, as at its contracts' last settlements."""
    by_venue: dict[str, Counter[tuple[Any, ...]]] = defaultdict(Counter)
    for record in (each for each in records if each.last_terms):
        by_venue[record.venue][tuple(record.last_terms.items())] += 1
    curves: list[Spec] = []
    kernels: list[Spec] = []
    for venue, counts in by_venue.items():
        terms = dict(counts.most_common(1)[0][0])
        hours, centre, zone = terms["hours"], terms["interest"], terms["dead_zone"]
        reach = 3 * max(zone, 1e-4)
        integral = centre + np.array([-reach, -zone, zone, reach])
        g = Transform(*(np.full(len(integral), terms[name]) for name in Transform._fields))
        where = f"{venue}, {hours}h, caps {1e4 * terms['floor']:.4g} to {1e4 * terms['cap']:.4g} bp"
        curves += (
            {"where": where, "integral": round(1e4 * a, 4), "rate": round(1e4 * paid, 4)}
            for a, paid in zip(integral.tolist(), g.apply(integral).tolist(), strict=True)
        )
        weights = (0, 2) if terms["kernel"] == "linear" else (1, 1)
        kernels += (
            {"where": f"{venue}, {terms['kernel']}", "kernel": terms["kernel"]}
            | {"hours": at, "weight": 100 * weight / hours}
            for at, weight in zip((0, hours), weights, strict=True)
        )
    if not curves:
        return
    x, y = amount("integral", "premium integral (bp)"), amount("rate", "rate paid (bp)")
    line = layer({"type": "line", "color": _KERNEL_COLOURS["linear"]}, x=x, y=y)
    caption = "Inside the dead zone a venue pays the interest rate, whatever the premium."
    yield Figure("transform", "From premium to rate", caption, panels(curves, [line], "xy"), False)
    area = layer(
        "area",
        x=amount("hours", "time into the interval (hours)"),
        y=amount("weight", "weight (% an hour)"),
        color=coloured("kernel", _KERNEL_COLOURS, kernels, legend=None),
    )
    caption = "How the premium is averaged over an interval."
    yield Figure("kernels", "Kernels", caption, panels(kernels, [area], "xy", height=110), False)


def reconstruction_figure(errors: Sequence[Row]) -> Iterator[Figure]:
    """Yield the bars of rows that have a `venue`, `symbol`, `simulated`, `kernel` and `rmse_bp`."""
    worst: dict[tuple[str, str], float] = {}
    for row in sorted(errors, key=lambda row: -row["rmse_bp"]):
        worst.setdefault((row["venue"], row["symbol"]), row["rmse_bp"])
    shown = set(list(worst)[:MOST_CONTRACTS])
    rows = [
        {"where": row["venue"]}
        | {key: row[key] for key in ("simulated", "symbol", "kernel", "rmse_bp")}
        for row in errors
        if (row["venue"], row["symbol"]) in shown
    ]
    axis = {"tickCount": 3, "format": ".2~g"}
    value = amount("rmse_bp", "RMSE of the rebuilt rates (bp)", axis=axis)
    colour = coloured("kernel", _KERNEL_COLOURS, rows)
    bars = labelled_bars(value, ".2~g", colour, y=category("symbol"), yOffset=category("kernel"))
    caption = (
        "Each settled rate is rebuilt from its own interval's premiums. The kernel with the lower "
        "error fits better, but only bars of a few minutes can tell them apart."
    )
    if len(worst) > len(shown):
        caption += f" These are the {len(shown)} worst of {len(worst):,} contracts."
    if rows:
        chart = panels(rows, bars, "y", width=190, height={"step": 12})
        simulated = all(row["simulated"] for row in rows)
        yield Figure("reconstruction", "Reconstruction error by kernel", caption, chart, simulated)


def kernel_figure(records: Sequence[SeriesRecord]) -> Iterator[Figure]:
    """Yield the `reconstruction_figure` of a run's series."""
    errors = [
        {"venue": record.venue, "symbol": record.symbol, "simulated": record.simulated}
        | {"kernel": kernel, "rmse_bp": error}
        for record in records
        for kernel, error in record.kernel_rmse_bp.items()
        if error is not None
    ]
    return reconstruction_figure(errors)


def gap_figure(records: Sequence[SeriesRecord]) -> Iterator[Figure]:
    """Yield the span and the longest gaps of the series that have the most gaps."""
    gappy = sorted((each for each in records if each.longest_gaps), key=lambda each: -each.gaps)
    shown = gappy[:MOST_CONTRACTS]
    rows = [
        {"where": record.venue, "simulated": record.simulated, "symbol": record.symbol}
        | {"kind": kind, "from": 1000 * parse_time(start), "to": 1000 * parse_time(end)}
        for record in shown
        for kind, spans in (("data", [(record.first, record.last)]), ("gap", record.longest_gaps))
        for start, end in spans
    ]
    colour = coloured("kind", {"data": RULE, "gap": RED}, rows)
    place = {"x": moment("from"), "x2": {"field": "to"}, "y": category("symbol")}
    # An outline keeps a gap of hours visible among years.
    mark = {"type": "bar", "strokeWidth": 1.5, "height": 9}
    tips = [category("symbol"), category("kind"), moment("from", "from"), moment("to", "to")]
    bars = layer(mark, **place, color=colour, stroke=colour, tooltip=list(map(tip, tips)))
    caption = (
        f"{counted(sum(each.gaps for each in gappy), 'gap')} in {len(gappy):,} of "
        f"{len(records):,} series. Nothing is filled in: the targets there are skipped."
    )
    if len(gappy) > len(shown):
        caption += f" These are the {len(shown)} series with the most gaps."
    if any(each.gaps > len(each.longest_gaps) for each in shown):
        caption += " Only the longest gaps of each are drawn."
    if rows:
        chart = panels(rows, [bars], "y", columns=1, width=760, height={"step": 16})
        simulated = all(each.simulated for each in shown)
        yield Figure("gaps", "Gaps in the settlements", caption, chart, simulated)
