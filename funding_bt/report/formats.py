"""Any table as JSON, CSV or Markdown. Users' text stays text in each."""

import json
import re
from collections.abc import Sequence
from typing import Any

import polars as pl
import polars.selectors as cs


def to_json(content: Any) -> str:
    """Each table in `content` becomes a list of rows."""

    def rows(table: pl.DataFrame) -> list[dict[str, Any]]:
        return _iso_times(table).to_dicts()

    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False, default=rows)


def to_csv(table: pl.DataFrame) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    defused = pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1")
    return _iso_times(table).with_columns(defused).write_csv().rstrip("\n")


def to_markdown(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]
) -> str:
    rule = ["---:" if right else "---" for right in numeric]
    escaped = [[escape_markdown(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *escaped])


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\|*`<>\[\]&]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def _iso_times(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(cs.datetime().dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
