"""Gathering contracts from the files, folders and frames that a user passes as data."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from funding_bt.arrays import Map
from funding_bt.errors import InputError, listing, unknown
from funding_bt.market.tables import Contract, combine
from funding_bt.mechanism.venue import Venue
from funding_bt.readers.cells import check_zone
from funding_bt.readers.columns import NAMEABLE, market_layout
from funding_bt.readers.files import SUFFIXES, open_tables
from funding_bt.readers.interpret import Piece, PriceBars, interpret
from funding_bt.readers.reading import RawTable, ReadOptions


@dataclass(frozen=True)
class _File:
    path: Path
    in_folder: bool


def read_pieces(
    data: Sequence[Any],
    reading: ReadOptions,
    notes: list[str],
    each: Map = map,
    keep: Callable[[Piece], Any] = lambda piece: piece,
) -> list[Any]:
    """What `keep` makes of each piece of the paths and frames. `each` may read them in parallel."""
    if reading.timezone is not None:
        check_zone(reading.timezone)
    for role in reading.columns.keys() - NAMEABLE:
        raise unknown("role for a column", role, NAMEABLE)
    sources = [source for n, item in enumerate(data, 1) for source in _expand(item, n, notes)]
    pieces, seen = [], set()
    for found, own_notes, columns in each(partial(_read, reading, keep), sources):
        pieces += found
        notes += (note for note in own_notes if note not in notes)
        seen |= set(columns)
    for name in reading.columns.values():
        if name.strip().casefold() not in {column.strip().casefold() for column in seen}:
            raise unknown("column", name, sorted(seen), " in the data")
    return pieces


def contracts_of(pieces: Iterable[Piece], venues: Sequence[Venue]) -> list[Contract]:
    """One contract for each venue and symbol, in that order."""
    parts = defaultdict(list)
    for piece in pieces:
        parts[venues.index(piece.contract.venue), piece.contract.symbol].append(piece.contract)
    return [combine(parts[key]) for key in sorted(parts)]


def _expand(item: Any, number: int, notes: list[str]) -> Iterator[_File | RawTable]:
    if not isinstance(item, str | os.PathLike):
        yield RawTable(as_polars(item, number), f"frame {number}", first_row=0)
        return
    if not item:
        raise InputError("A data path is empty. Is a variable unset?")
    path = Path(item).expanduser()
    if not path.is_dir():
        yield _File(path, in_folder=False)
        return
    visible = [
        file
        for file in sorted(path.rglob("*"))
        if not file.is_dir() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    tables = [file for file in visible if file.suffix.lower() in SUFFIXES]
    if not tables:
        raise InputError(f"{path} holds no file ending in {listing(SUFFIXES)}. Check the path.")
    known = (*SUFFIXES, ".checksum", ".md")
    if others := [file.name for file in visible if file.suffix.lower() not in known]:
        notes.append(f"{path}: passed over files of no known type: {listing(others, 3)}.")
    yield from (_File(file, in_folder=True) for file in tables)


def as_polars(frame: Any, number: int) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not type(frame).__module__.startswith("pandas") or not hasattr(frame, "columns"):
        raise InputError(
            f"Data item {number} is a {type(frame).__name__}. "
            "Pass paths, or polars or pandas data frames."
        )
    if frame.index.names == [None] and frame.index.dtype.kind == "M":
        frame = frame.rename_axis("time")
    indexed = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(indexed) if indexed else frame
    mixed = frame.select_dtypes("object", exclude="string").columns
    try:
        return pl.from_pandas(frame.astype(dict.fromkeys(mixed, "string")))
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read frame {number}: {error}") from None


def _read(
    reading: ReadOptions, keep: Callable[[Piece], Any], source: _File | RawTable
) -> tuple[list[Any], list[str], list[str]]:
    """The pieces of one source, the notes on it, and the names of its columns."""
    pieces: list[Any] = []
    notes: list[str] = []
    columns: list[str] = []
    layout = market_layout(reading.columns)
    for raw in open_tables(source.path, layout) if isinstance(source, _File) else [source]:
        columns += raw.table.columns
        try:
            pieces += map(keep, interpret(raw, reading, notes))
        except PriceBars:
            if not (isinstance(source, _File) and source.in_folder):
                raise
            notes.append(f"{raw.source}: passed over, as it holds prices.")
    return pieces, notes, columns
