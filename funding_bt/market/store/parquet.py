"""Encoding and parsing the store's Parquet files, each of which carries its own checksum.

The parsers take a file's bytes, as one read sees one version of it whatever a writer does. They
raise `ValueError` if it is damaged.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xxhash

from funding_bt import checksums
from funding_bt.arrays import Floats, Ints
from funding_bt.mechanism.kernel import from_runs, to_runs

_RUNS, _MOST_RUNS = "close_time_runs", 1000
_FOOTER_BYTES = 4096  # the checksum lies within this distance of the end
_CHECKSUM = re.compile(checksums.BLANK.replace("0", "[0-9a-f]").encode())


def encode(table: pl.DataFrame) -> bytearray:
    """Return the bytes of a Parquet file that holds `table`."""
    content, footer = BytesIO(), {}
    if "width_seconds" in table:
        # Decoding the times of bars takes longer than decoding their values, and this spares it.
        width = table["width_seconds"][0]
        rows, starts = to_runs(table["close_time"].dt.epoch("s").to_numpy(), width)
        if len(rows) <= _MOST_RUNS:
            footer[_RUNS] = json.dumps([rows.tolist(), starts.tolist(), width])
    footer[checksums.KEY] = checksums.BLANK
    table.write_parquet(content, compression_level=1, statistics=False, metadata=footer)
    return checksums.sealed(content.getbuffer())


def parse_table(content: bytes, schema: pl.Schema, optional: Sequence[str] = ()) -> pl.DataFrame:
    """Return the columns of `schema`. Those in `optional` are null if the file lacks them."""
    with _opened(content) as file:
        table = pl.DataFrame(file.read(schema.names(), use_threads=False))
    if absent := [name for name in optional if name not in table]:
        table = table.with_columns(**dict.fromkeys(absent))
    return table if table.schema == schema else table.select(schema.names()).cast(schema)


def parse_arrays(content: bytes, key: str, values: Sequence[str]) -> tuple[Ints, list[Floats]]:
    """Return a column of times in epoch seconds, and float columns with NaN for null.

    This skips polars, which costs more for each small file than the reading does.
    """
    with _opened(content) as file:
        footer = file.metadata.metadata or {}
        runs = footer.get(_RUNS.encode()) if checksums.KEY.encode() in footer else None
        table = file.read(values if runs else [key, *values], use_threads=False)
    if runs:
        rows, starts, step = json.loads(runs)
        time = from_runs(np.array(rows), np.array(starts), step, len(table))
    else:
        kinds = [str(kind) for kind in table.schema.types]
        if kinds != ["timestamp[ms, tz=UTC]", *["double"] * len(values)] or table[0].null_count:
            raise ValueError(f"it does not have the columns {key}, {', '.join(values)}")
        time = _view(table[0], np.int64) // 1000
        if not (time[1:] > time[:-1]).all():
            raise ValueError("its times are out of order")
    return time, [_floats(table[name]) for name in values]


def identity(path: Path) -> bytes:
    """Return a hash of a file: its stated checksum, which takes only its end to read."""
    with path.open("rb", buffering=0) as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _FOOTER_BYTES))
        stated = _stated_checksum(file.read())
    return stated.encode() if stated else xxhash.xxh3_64_digest(path.read_bytes())


@contextmanager
def _opened(content: bytes) -> Iterator[Any]:
    # pyarrow opens a small file several times faster than polars.
    from pyarrow import ArrowException, BufferReader
    from pyarrow.parquet import ParquetFile

    checksums.verify(content, _stated_checksum(content))
    try:
        yield ParquetFile(BufferReader(content))
    except (OSError, ArrowException) as error:
        raise ValueError(error) from None


def _stated_checksum(content: bytes) -> str | None:
    """Find the checksum without parsing the footer, which may itself be what is damaged."""
    found = _CHECKSUM.findall(content[-_FOOTER_BYTES:])
    return found[-1].decode() if found else None


def _view(column: Any, kind: type) -> Any:
    """Return an Arrow column's values, without the import of pandas that `to_numpy` makes."""
    chunks: list[Any] = [
        np.frombuffer(each.buffers()[1], kind, len(each)) for each in column.chunks
    ]
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0, kind), *chunks])


def _floats(column: Any) -> Floats:
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if column.null_count:
        return pl.Series(column).to_numpy(writable=True)
    # numba would compile its loops a second time for read-only arrays.
    return np.asarray(np.require(_view(column, np.float64), requirements="W"))
