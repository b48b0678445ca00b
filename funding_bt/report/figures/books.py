"""Figures of a run of `pnl`: equity curves, drawdowns, and net against cost."""

from collections.abc import Mapping

import polars as pl

from funding_bt.report.books import cost_text
from funding_bt.report.figures.charts import (
    amount,
    coloured,
    colours_of,
    guide,
    layer,
    moment,
    panels,
)
from funding_bt.report.figures.figure import Figure, Spec
from funding_bt.strategy.folder import BookRun
from funding_bt.strategy.ledger import BOOK_KEYS, TIME
from funding_bt.strategy.settings import BASELINE, ORACLE

MOST_PANELS, MOST_MODELS, MOST_POINTS = 6, 8, 400

_BOOK = tuple(BOOK_KEYS)
_DASHED = {"condition": {"test": f"datum.model === '{ORACLE}'", "value": [4, 3]}, "value": [1, 0]}


def book_figures(run: BookRun) -> list[Figure]:
    """Return the figures of a run. A large sweep is shown by a spread of its policies."""
    ranked = run.table.group_by("model", maintain_order=True).agg(pl.col("net").max())
    best = ranked.sort("net", descending=True, maintain_order=True)["model"].head(MOST_MODELS)
    colours = colours_of(dict.fromkeys([*best, BASELINE, ORACLE]))
    table = run.table.filter(pl.col("model").is_in(list(colours)))
    return [*_curves(run, table, colours), _net_against_cost(run, table, colours)]


def _curves(run: BookRun, table: pl.DataFrame, colours: Mapping[str, str]) -> list[Figure]:
    policies = _spread(table.select("top", "cost_bp").unique(maintain_order=True))
    shown = table.select(_BOOK).join(policies, on=["top", "cost_bp"], maintain_order="left")
    returns = shown.join(run.returns, on=_BOOK, maintain_order="left_right")
    # A return is stamped with its start and known at its end, and every curve starts from zero.
    start, end = run.period
    returns = pl.concat(
        [
            shown.with_columns(time=pl.lit(start, TIME), net=0.0),
            returns.with_columns(pl.col("time").shift(-1, fill_value=end).over(_BOOK)),
        ]
    )
    equity, steps = 100 * pl.col("net").cum_sum(), len(returns) // len(shown)
    stretch = -(-steps // MOST_POINTS)
    rows = (
        returns.with_columns(
            equity=equity.over(_BOOK),
            drawdown=(equity - equity.cum_max().clip(0)).over(_BOOK),
            point=(pl.int_range(pl.len()).over(_BOOK) + stretch - 1) // stretch,
        )
        # Thinning keeps each stretch's deepest drawdown.
        .group_by(*_BOOK, "point", maintain_order=True)
        .agg(pl.col("time", "equity").last(), pl.col("drawdown").min())
        .with_columns(pl.col("equity", "drawdown").round(3), pl.col("time").dt.epoch("ms"))
        .with_columns(where=pl.format("top {}, {} bp", "top", cost_text()))
    )
    unpriced = " Basis is left out, as there are no prices." * table["basis"].has_nulls()
    size: Spec = {"width": 860, "height": 280} if len(policies) == 1 else {}
    figures = []
    for name, title, caption in (
        ("equity", "Equity curves", "Each book's net return so far, without compounding."),
        ("drawdown", "Drawdowns", "How far each book stands below its best so far."),
    ):
        values = rows.select("where", "model", "time", name).to_dicts()
        line = layer(
            {"type": "line", "strokeWidth": 1.5},
            x=moment("time"),
            y=amount(name, "% of notional"),
            color=coloured("model", colours, values),
            strokeDash=_DASHED,
        )
        chart, caption = panels(values, [guide(y=0), line], **size), f"{caption}{unpriced}"
        figures.append(Figure(name, title, caption, chart, run.record.simulated))
    return figures


def _net_against_cost(run: BookRun, table: pl.DataFrame, colours: Mapping[str, str]) -> Figure:
    """With one cost, each line reprices that book's trades, from free to twice the cost."""
    table = table.join(_spread(table.select("top").unique(maintain_order=True)), on="top")
    caption = "Each point is a book that was run at that cost."
    if table["cost_bp"].n_unique() == 1:
        cost = table["cost_bp"][0]
        table = pl.concat(
            table.with_columns(
                cost_bp=pl.lit(other, pl.Float64),
                net=pl.col("net") + pl.col("turnover") * (cost - other) / 1e4,
            )
            for other in (0, cost, 2 * cost or 50)
        )
        caption = (
            f"The trades made for {cost:g} bp, charged at other costs. Repeat --cost to see books "
            "that adapt to each."
        )
    values = (
        table.sort("top", "cost_bp", maintain_order=True)
        .select("model", "cost_bp", net=100 * pl.col("net"), where=pl.format("top {}", "top"))
        .to_dicts()
    )
    encoding = {
        "x": amount("cost_bp", "cost of a round trip (bp)"),
        "y": amount("net", "net (% a year)"),
        "color": coloured("model", colours, values),
    }
    marks = [layer("line", **encoding, strokeDash=_DASHED), layer("circle", **encoding)]
    chart = panels(values, [guide(y=0), *marks])
    return Figure("net-against-cost", "Net against cost", caption, chart, run.record.simulated)


def _spread(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep evenly spaced rows, no more than there are panels."""
    return rows.gather_every(-(-len(rows) // MOST_PANELS))
