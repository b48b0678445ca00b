"""Which of the point and the comma is a table's decimal mark, going by its numbers."""

import re
from collections.abc import Iterator

import polars as pl

# 1.234 and 1,234 show nothing: either mark may divide the thousands.
UNCLEAR = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

_SHOWING = {
    ".": r"^[-+]?(\d*\.\d+([eE][-+]?\d+)?|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)%?$",
    ",": r"^[-+]?(\d*,\d+([eE][-+]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)%?$",
}
_SAMPLE_CELLS = 20


def plain_digits(text: pl.Series) -> pl.Series:
    """Return numbers without spaces and currency signs, and with a plain minus in front."""
    text = text.str.normalize("NFKC").str.replace_all(r"[\s'’$]", "").str.replace_all("[−–]", "-")
    return text.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(.*\d)-$", "-$1")


def shows(digits: pl.Series, mark: str) -> pl.Series:
    """Return which cells are numbers only if `mark` is the decimal mark."""
    return digits.str.contains(_SHOWING[mark]) & ~digits.str.contains(UNCLEAR)


def marks_in(digits: pl.Series) -> set[str]:
    """Return the decimal marks that a column shows."""
    return {mark for mark in _SHOWING if shows(digits, mark).any()}


def marks_of_table(frame: pl.DataFrame) -> set[str]:
    """Return the decimal marks that a table's columns of numbers show, where they are text."""
    return {mark for cells in _written_numbers(frame) for mark in marks_in(plain_digits(cells))}


def has_decimal_commas(frame: pl.DataFrame) -> bool:
    """Return whether any of a table's columns shows the comma to be its decimal mark."""
    return any(
        shows(plain_digits(cells), ",").any()
        for cells in _written_numbers(frame)
        if cells.str.contains(r",|\.\d{3}\.").any()
    )


def _written_numbers(frame: pl.DataFrame) -> Iterator[pl.Series]:
    return (cells for cells in frame if cells.dtype == pl.String and _starts_with_numbers(cells))


def _starts_with_numbers(cells: pl.Series) -> bool:
    sample = cells.drop_nulls().head(_SAMPLE_CELLS)
    return any(re.fullmatch(r"[-+−(\s$]*\d[\d\s.,'’]*[%$)\s]*", cell) for cell in sample)
