"""Delimited text: finding its header and separator, and reading the rows below."""

import csv
from collections.abc import Mapping

import polars as pl

from funding_bt.adapters.readers.columns import EXPECTED, find_roles, headerless_names
from funding_bt.adapters.readers.reading import RawTable
from funding_bt.errors import InputError

_SEPARATORS = (",", ";", "\t", "|")
_MOST_TITLE_LINES = 50
_HEAD = 1 << 16


class NoHeader(InputError):
    pass


def parse_delimited(text: str, source: str, name: str, columns: Mapping[str, str]) -> RawTable:
    """Every cell stays text, so that a bad one can be reported with its row."""
    if "\n" not in text[:_HEAD]:
        text = text.replace("\r", "\n")
    skip, separator, names = _find_header(text[:_HEAD], source, name, columns)
    labels = [label if label not in names[:i] else f"{label}#{i}" for i, label in enumerate(names)]
    body = text.split("\n", skip)[skip:]
    try:
        # The spare column catches a row with a field too many, as an unquoted decimal comma gives.
        table = pl.read_csv(
            "".join([separator * len(names), "\n", *body]).encode(),
            has_header=False,
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )[1:]
    except pl.exceptions.ComputeError:
        line = next((n for n, row in enumerate(text.split("\n"), 1) if row.count('"') % 2), None)
        if line is None:
            raise
        raise InputError(f"{source}, row {line}: a quote is not closed. Correct it.") from None
    spare = table.to_series(-1)
    if spare.count() and (extra := spare.str.strip_chars() != "").any():
        raise InputError(
            f"{source}, row {skip + 1 + extra.arg_true()[0]}: more fields than the "
            f"{len(names)} columns. Correct the row, and quote any value that holds {separator!r}."
        )
    table = table.select(pl.nth(i).alias(label) for i, label in enumerate(labels))
    return RawTable(table, source, name, first_row=skip + 1)


def _find_header(
    head: str, source: str, name: str, columns: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """The lines before the data, the separator and the column names."""
    lines = [line.replace("\r", "") for line in head.split("\n")[:_MOST_TITLE_LINES]]
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [field.strip() for field in fields]
            if find_roles(names, columns).complete:
                return number + 1, separator, names
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    for separator in _SEPARATORS:
        if known := headerless_names(lines[first].strip().split(separator), name):
            return first, separator, known
    start = lines[first].strip()[:80]
    raise NoHeader(f"{source}: no header was recognised; the file starts {start!r}. {EXPECTED}")
