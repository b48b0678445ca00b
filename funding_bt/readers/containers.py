"""The tables in Parquet and Arrow files, workbooks and SQLite databases."""

import csv
import io
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import polars as pl

from funding_bt.errors import listing
from funding_bt.mechanism.symbols import split_pair
from funding_bt.readers import reading
from funding_bt.readers.columns import Layout
from funding_bt.readers.delimited import NoHeader, parse_delimited
from funding_bt.readers.names import tickers_in_capitals
from funding_bt.readers.reading import OtherData, RawTable
from funding_bt.readers.records import table_of

# A file on disk, or the content of one that was packed.
Content = Path | bytes


def parquet_tables(content: Content, found: RawTable, layout: Layout) -> Iterator[RawTable]:
    """Yield the one table of a Parquet file."""
    scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    yield _in_batches(lambda start, rows: scan.slice(start, rows).collect(), found)


def arrow_tables(content: Content, found: RawTable, layout: Layout) -> Iterator[RawTable]:
    """Yield the one table of an Arrow or feather file."""
    scan = pl.scan_ipc(content, glob=False, hive_partitioning=False)
    yield _in_batches(lambda start, rows: scan.slice(start, rows).collect(), found)


def workbook_tables(content: Content, found: RawTable, layout: Layout) -> Iterator[RawTable]:
    """Yield each sheet that has a header. Others, such as notes and charts, are not data."""
    from python_calamine import CalamineError, CalamineWorkbook

    tables, refusals = [], []
    try:
        saved = content.read_bytes() if isinstance(content, Path) else content
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(saved))
        sheets = workbook.sheet_names
        for sheet, label in zip(sheets, tickers_in_capitals(sheets), strict=True):
            cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(False)
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(cells or [[sheet]])
            labels = (label,) if len(sheets) > 1 or split_pair(label)[1] else ()
            within = replace(found, source=f"{found.source} ({sheet})", labels=labels)
            try:
                tables.append(parse_delimited([text.getvalue()].__iter__, within, layout))
            except NoHeader as error:
                refusals.append(error)
    except CalamineError as error:
        raise OSError(str(error)) from None
    if not tables:
        raise refusals[0] if refusals else OSError("it has no sheet")
    yield from tables


def database_tables(content: Content, found: RawTable, layout: Layout) -> Iterator[RawTable]:
    """Yield each table of a SQLite database that has rows and the columns of `layout`."""
    place = f"{content.resolve().as_uri()}?mode=ro" if isinstance(content, Path) else ":memory:"
    with closing(sqlite3.connect(place, uri=True)) as database:
        if isinstance(content, bytes):
            database.deserialize(content)
        database.execute("BEGIN")  # all batches see one state, even if a collector is writing
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        names = [str(name) for (name,) in database.execute(query)]
        others = []
        for name, label in zip(names, tickers_in_capitals(names), strict=True):
            within = replace(found, source=f"{found.source} ({name})", labels=(label,))
            columns = _select(database, name)(0, 1).columns
            if layout.roles(tuple(columns)).complete:
                yield _in_batches(_select(database, name), within, reading.BATCH_ROWS // 4)
            else:
                others.append(f"{name} ({listing(columns, 8) or 'empty'})")
    if len(others) == len(names):
        raise OtherData(found.source, f"other tables: {listing(others, 5)}", layout.expected(()))


def _select(database: sqlite3.Connection, table: str) -> Callable[[int, int], pl.DataFrame]:
    def read(start: int, rows: int) -> pl.DataFrame:
        quoted = table.replace('"', '""')
        cursor = database.execute(f'SELECT * FROM "{quoted}" LIMIT ? OFFSET ?', (rows, start))
        names = [column[0] for column in cursor.description]
        return table_of([dict(zip(names, row, strict=True)) for row in cursor])

    return read


def _in_batches(
    read: Callable[[int, int], pl.DataFrame], found: RawTable, rows: int | None = None
) -> RawTable:
    """Fill in `found` with a table of which `read(start, rows)` gives any slice."""
    size = rows or reading.BATCH_ROWS

    def later_batches() -> Iterator[pl.DataFrame]:
        return takewhile(len, (read(start, size) for start in count(size, size)))

    first = read(0, size)
    return replace(found, table=first, later_batches=later_batches if len(first) == size else None)
