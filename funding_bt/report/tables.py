"""Any plain table, in any of the four formats."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from funding_bt.report.formats import to_csv, to_json, to_markdown

_SHORT_HEADINGS = {"settlements": "rates", "premium_cover": "cover", "age_hours": "age"}
_FIGURES = {
    "span",
    "mean",
    "80% interval",
    "a year",
    "P(flat)",
    "P(<0)",
    "corr",
    "break-even",
    "age",
    "skill %",
    "CRPS bp",
    "RMSE bp",
    "PIT 95 %",
}


def render(table: pl.DataFrame, form: str) -> str:
    """JSON and CSV are exact. The other two are for reading, and round."""
    if form in ("json", "csv"):
        return to_json(table) if form == "json" else to_csv(table)
    header = [_SHORT_HEADINGS.get(name, name).replace("_", " ") for name in table.columns]
    body = [[_cell(name, value) for name, value in row.items()] for row in table.to_dicts()]
    numeric = [
        column.dtype.is_numeric() or column.name in _FIGURES for column in table.iter_columns()
    ]
    return lay_out(header, body, numeric, form)


def lay_out(
    header: Sequence[str], body: Sequence[Sequence[str]], numeric: Sequence[bool], form: str
) -> str:
    if form == "markdown":
        return to_markdown(header, body, numeric)
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        for row in (header, *body)
    )
    return "\n".join(line.rstrip() for line in lines)


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if name == "first":
        return str(value)[:10]
    if name in ("last", "after", "before"):
        return str(value)[:16].replace("T", " ")
    if name == "premium_cover":
        return f"{value * 100 // 1:.0f}%"
    if name == "age_hours":
        return f"{value:.0f}h" if value < 100 else f"{value / 24:.0f}d"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
