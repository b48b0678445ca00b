"""Delimited text: finding its header and separator, and reading the rows below."""

import csv
import re
from collections.abc import Container

import polars as pl

from funding_bt.errors import InputError
from funding_bt.readers.columns import Layout, headerless_names
from funding_bt.readers.reading import RawTable

_SEPARATORS = (",", ";", "\t", "|")
_MOST_TITLE_LINES = 50
_HEAD = 1 << 16
_SPARE = "#spare"
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


class NoHeader(InputError):
    pass


def parse_delimited(content: bytes, source: str, name: str, layout: Layout) -> RawTable:
    """A table from UTF-8. Columns that are not plain numbers throughout stay text."""
    if b"\n" not in content[:_HEAD]:
        content = content.replace(b"\r", b"\n")
    head = content[:_HEAD].decode(errors="replace")
    lines = [line.replace("\r", "") for line in head.split("\n")[: _MOST_TITLE_LINES + 1]]
    skip, separator, names = _find_header(lines, source, name, layout)
    labels = [label if label not in names[:i] else f"{label}#{i}" for i, label in enumerate(names)]

    def read(numeric: Container[str]) -> pl.DataFrame:
        # The spare column catches a row with a field too many, as an unquoted decimal comma gives.
        schema = {
            label: pl.Float64 if label in numeric else pl.String for label in [*labels, _SPARE]
        }
        return pl.read_csv(
            content,
            has_header=False,
            skip_lines=skip,
            separator=separator,
            schema=schema,
            encoding="utf8-lossy",
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
        )

    first = dict(zip(labels, "".join(lines[skip : skip + 1]).split(separator), strict=False))
    symbol = layout.roles(labels).columns.get("symbol")
    try:
        table = read({key for key, cell in first.items() if _NUMBER.fullmatch(cell)} - {symbol})
    except pl.exceptions.ComputeError:
        rows = enumerate(content.split(b"\n")[skip:], skip + 1)
        if unclosed := next((number for number, row in rows if row.count(b'"') % 2), None):
            raise InputError(f"{source}, row {unclosed}: a quote is open. Close it.") from None
        table = read(())
    spare = table[_SPARE]
    if spare.count() and (extra := spare.str.strip_chars() != "").any():
        raise InputError(
            f"{source}, row {skip + 1 + extra.arg_true()[0]}: more fields than the "
            f"{len(names)} columns. Correct the row, and quote any value that holds {separator!r}."
        )
    return RawTable(table.drop(_SPARE), source, name, first_row=skip + 1)


def _find_header(
    lines: list[str], source: str, name: str, layout: Layout
) -> tuple[int, str, list[str]]:
    """The lines before the data, the separator and the column names."""
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [field.strip() for field in fields]
            if layout.roles(names).complete:
                return number + 1, separator, names
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    for separator in _SEPARATORS:
        if known := headerless_names(lines[first].strip().split(separator), name):
            return first, separator, known
    start = lines[first].strip()[:80]
    raise NoHeader(
        f"{source}: no header was recognised; the file starts {start!r}. {layout.expected}"
    )
