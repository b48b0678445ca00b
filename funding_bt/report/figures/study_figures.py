"""The figures of the studies."""

import polars as pl

from funding_bt.report.figures.charts import amount, coloured, colours_of, guide, layer, panels
from funding_bt.report.figures.figure import SLATE, Figure

_SIZE = {"width": 360, "height": 260}


def sample_complexity_figure(table: pl.DataFrame) -> Figure:
    """Draw each model's test error against its training size, from that study's table."""
    exact = "process" in table.columns
    if exact:
        least = pl.min("floor").over("process")
        shown = table.select(
            "model",
            "size",
            where="process",
            y=pl.col("mse") - least,
            formula=pl.col("closed_form") - least,
        )
    else:
        shown = table.select(
            "model", "size", where=pl.concat_str("venue", "input", separator=", "), y="relative_mse"
        )
    rows = shown.to_dicts()
    sizes = {
        "values": shown["size"].unique().sort().to_list(),
        "labelOverlap": True,
        "format": "~s",
    }
    x = amount("size", "training size (rows)", scale={"type": "log", "nice": False}, axis=sizes)
    title = "test MSE above the floor (σ²)" if exact else "test MSE (multiple of the last value's)"
    colour = coloured("model", colours_of(shown["model"].unique().sort()), rows)
    y = amount("y", title, scale={"type": "log", "nice": False, "padding": 12})
    lines = [layer({"type": "line", "point": True}, x=x, y=y, color=colour)]
    dashed = {"type": "line", "strokeDash": [4, 3], "strokeWidth": 1}
    lines += [layer(dashed, x=x, y=y | {"field": "formula"}, color=colour) if exact else guide(y=1)]
    heading = "Error against training size" + " (dashed: closed form)" * exact
    chart = panels(rows, lines, "y", columns=2, **_SIZE)
    return Figure("sample-complexity", heading, "", chart, bool(table["simulated"].any()))


def half_life_figure(table: pl.DataFrame) -> Figure:
    """Draw each contract's half-life, from that study's table."""
    known = table.drop_nulls("half_life_hours").sort("venue", "half_life_hours")
    rows = known.select("symbol", "half_life_hours", where="venue").to_dicts()
    x = amount("half_life_hours", "half-life (hours)", scale={"type": "log"}, axis={"format": "~g"})
    names = {"labelOverlap": True, "grid": len(rows) <= 60, "ticks": False}
    y = {"field": "symbol", "type": "nominal", "sort": "x", "title": None, "axis": names}
    dots = layer({"type": "circle", "size": 45, "color": SLATE, "opacity": 1}, x=x, y=y)
    longest = max(known["venue"].value_counts()["count"], default=1)
    chart = panels(rows, [dots], "y", columns=2, width=360, height=min(max(18 * longest, 80), 600))
    return Figure("half-life", "Half-life of funding", "", chart, bool(table["simulated"].any()))
