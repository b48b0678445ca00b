"""Where forecasts come from: a run's Parquet files, or memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import polars as pl

from funding_bt.errors import InputError
from funding_bt.runs.table import (
    FORECASTS,
    LABELS,
    ForecastBlock,
    TaskKey,
    TableBlock,
    read_blocks,
    stretches,
    to_table,
)

Index = list[tuple[TaskKey, str, int]]  # for each block: its case, its model and its length


@dataclass(frozen=True)
class FilePart:
    """`identity` tells the file from one that a later run puts in its place."""

    path: Path
    identity: tuple[int, int]

    @classmethod
    def at(cls, path: Path) -> "FilePart":
        status = path.stat()
        return cls(path, (status.st_size, status.st_mtime_ns))

    def table(self) -> pl.LazyFrame:
        if not self.path.exists() or self.at(self.path) != self:
            raise InputError(
                f"{self.path.parents[1]} was replaced after it was opened. Open it again."
            )
        return pl.scan_parquet(self.path, glob=False, schema=FORECASTS)

    def index(self) -> Index:
        found = stretches(self.table().select(LABELS).collect())
        return [(task_key, model, rows.stop - rows.start) for task_key, model, _, rows in found]

    def blocks(self) -> Sequence[ForecastBlock]:
        return read_blocks(self.table())


@dataclass(frozen=True, eq=False)
class MemoryPart:
    held: Sequence[ForecastBlock]

    def table(self) -> pl.LazyFrame:
        return to_table(cast(Sequence[TableBlock], self.held)).lazy()

    def index(self) -> Index:
        return [(block.task_key, block.model, len(block)) for block in self.held]

    def blocks(self) -> Sequence[ForecastBlock]:
        return self.held


Part = FilePart | MemoryPart


class Source(NamedTuple):
    """The forecasts of the run labelled `run`. No contract is split between its parts."""

    run: str
    parts: Sequence[Part]
