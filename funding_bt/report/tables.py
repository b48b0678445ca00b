"""Describing a table for people to read: its columns, their headings and their rounding.

A `TableView` says what to show. `funding_bt.report.rendering` turns it into text or HTML.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import polars as pl

MISSING = "-"


class Blocks(NamedTuple):
    """A narrower layout for the terminal: rows that share a `caption` form a block under it.

    `columns` replace the view's, and leave out what the caption says. Those headed `spare` are
    dropped, in that order, while the table is too wide.
    """

    caption: pl.Expr
    columns: Mapping[str, pl.Expr]
    spare: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class TableView:
    """The rows of `table` as people read them.

    Attributes
    ----------
    columns
        For each heading, an expression that gives the text of its cells. A null is shown as a
        dash. A heading may break over two lines in the terminal, at a newline.
    words
        The headings of the columns that hold words, and so align left. The rest hold figures.
    title, notes
        What is printed above and below the table.
    blocks
        The layout in the terminal, if that differs.
    overflow
        The heading of a column whose long cells take a line of their own in the terminal.
    """

    table: pl.DataFrame
    columns: Mapping[str, pl.Expr]
    words: Collection[str] = ()
    title: str = ""
    notes: Sequence[str] = ()
    blocks: Blocks | None = None
    overflow: str | None = None

    def cells(self) -> pl.DataFrame:
        """Return the text of every cell, under its heading."""
        return self.table.select(
            text.cast(pl.String).fill_null(MISSING).alias(heading)
            for heading, text in self.columns.items()
        )

    def head(self, rows: int) -> "TableView":
        """Return the view cut to its first `rows`, with a note if any were left out."""
        if len(self.table) <= rows:
            return self
        note = f"These are the first {rows:,} of {len(self.table):,} rows."
        return replace(self, table=self.table.head(rows), notes=[note, *self.notes])


def on_one_line(heading: str) -> str:
    """Return a heading without its line break, joining a word that the break divided."""
    return heading.replace("-\n", "").replace("\n", " ")


def described(values: pl.Expr, describe: Callable[[Any], str]) -> pl.Expr:
    """Return the text of each value. `describe` is called once for each distinct one."""

    def texts(column: pl.Series) -> pl.Series:
        distinct = column.unique().drop_nulls()
        known = pl.Series(map(describe, distinct.to_list()), dtype=pl.String)
        return column.replace_strict(distinct, known, default=None, return_dtype=pl.String)

    return values.map_batches(texts, pl.String)


def number(
    value: str | pl.Expr, decimals: int = 0, *, factor: float = 1, signed: bool = False
) -> pl.Expr:
    """Return the text of a column times `factor`, with a comma between thousands."""
    column = pl.col(value) if isinstance(value, str) else value
    # Rounding first leaves few distinct values, so a long table is formatted quickly.
    rounded = (column.cast(pl.Float64) * factor).round(decimals)
    return described(rounded, f"{{:{'+' * signed}z,.{decimals}f}}".format)


def percent(value: str | pl.Expr, decimals: int = 0) -> pl.Expr:
    """Return the text of a share of 1 as a percentage, with its sign."""
    return number(value, decimals, factor=100) + "%"


def yes_or_no(column: str) -> pl.Expr:
    """Return the text of a column of flags."""
    return pl.when(column).then(pl.lit("yes")).when(~pl.col(column)).then(pl.lit("no"))


def if_flagged(column: str, text: str) -> pl.Expr:
    """Return `text` where a column of flags is true, and else nothing."""
    return pl.when(column).then(pl.lit(text)).otherwise(pl.lit(""))


def age(column: str) -> pl.Expr:
    """Return the text of an age that is given in hours, in minutes, hours or days."""
    hours = pl.col(column)
    return (
        pl.when(hours < 1).then(number(hours, factor=60) + "m")
        .when(hours < 100).then(number(hours) + "h")
        .otherwise(number(hours / 24) + "d")
    )  # fmt: skip


def plain_view(table: pl.DataFrame, notes: Sequence[str] = ()) -> TableView:
    """Return a view of every column of any table, each shown as suits its type."""
    headings = [_HEADINGS.get(name, name).replace("_", " ") for name in table.columns]
    if len(set(headings)) < len(headings):
        headings = table.columns
    columns = dict(zip(headings, table.schema.items(), strict=True))
    texts = {heading: _plain_text(*column) for heading, column in columns.items()}
    words = [heading for heading, (_, kind) in columns.items() if not kind.is_numeric()]
    return TableView(table, texts, words, notes=notes)


_HEADINGS = {"settlements": "rates", "premium_cover": "cover", "age_hours": "age"}
_TIME_LENGTHS = {"first": 10, "last": 16, "after": 16, "before": 16}


def _plain_text(name: str, kind: pl.DataType) -> pl.Expr:
    column = pl.col(name)
    if name == "age_hours":
        return age(name)
    if name == "premium_cover":
        return number((100 * column).floor()) + "%"  # 100% only if nothing is missing
    if kind == pl.Boolean:
        return yes_or_no(name)
    if kind.is_numeric():
        return number(column, 0 if kind.is_integer() else 4)
    if kind.is_nested() or kind == pl.Duration:
        texts = column.map_batches(
            lambda s: pl.Series("", map(str, s.to_list()), pl.String), pl.String
        )
        return pl.when(column.is_not_null()).then(texts)
    if name in _TIME_LENGTHS or kind == pl.Datetime:
        return column.cast(pl.String).str.head(_TIME_LENGTHS.get(name, 16)).str.replace("T", " ")
    return column
