"""Gathering contracts from the files, folders and frames that a user passes as data."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from funding_bt.adapters.cells import check_zone
from funding_bt.adapters.files import SUFFIXES, RawTable, open_tables
from funding_bt.adapters.interpret import Piece, PriceBars, Reading, interpret
from funding_bt.errors import InputError, listing
from funding_bt.market.tables import PREMIUMS, SETTLEMENTS, Contract

Map = Callable[..., Iterable[Any]]


@dataclass(frozen=True)
class _File:
    path: Path
    in_folder: bool


def read_contracts(
    data: Sequence[Any], reading: Reading, notes: list[str], each: Map = map
) -> list[Contract]:
    """Every contract that has settlements, by venue and symbol. `each` may read in parallel."""
    if reading.timezone is not None:
        check_zone(reading.timezone)
    sources = [source for n, item in enumerate(data, 1) for source in _expand(item, n, notes)]
    pieces: dict[tuple[int, str], list[Piece]] = defaultdict(list)
    for found, own_notes in each(partial(_read, reading), sources):
        notes += own_notes
        for piece in found:
            pieces[reading.venues.index(piece.venue), piece.symbol].append(piece)

    contracts = []
    for (position, symbol), held in sorted(pieces.items()):
        venue = reading.venues[position]
        settlements, premiums = (_stack(held, schema) for schema in (SETTLEMENTS, PREMIUMS))
        if settlements.is_empty():
            notes.append(f"{venue.name} {symbol}: there are premiums but no settled rates.")
        else:
            declared = reading.unit is not None
            contracts.append(Contract(venue, symbol, settlements, premiums, unit_declared=declared))
    return contracts


def _stack(pieces: list[Piece], schema: pl.Schema) -> pl.DataFrame:
    tables = [piece.table for piece in pieces if piece.table.columns == schema.names()]
    return pl.concat(tables) if tables else schema.to_frame()


def _expand(item: Any, number: int, notes: list[str]) -> Iterator[_File | RawTable]:
    if not isinstance(item, str | os.PathLike):
        yield RawTable(_as_polars(item, number), f"frame {number}", first_row=0)
        return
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


def _as_polars(frame: Any, number: int) -> pl.DataFrame:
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


def _read(reading: Reading, source: _File | RawTable) -> tuple[list[Piece], list[str]]:
    pieces: list[Piece] = []
    notes: list[str] = []
    for raw in open_tables(source.path) if isinstance(source, _File) else [source]:
        try:
            pieces += interpret(raw, reading, notes)
        except PriceBars:
            if not (isinstance(source, _File) and source.in_folder):
                raise
            notes.append(f"{raw.source}: passed over, as it holds prices.")
    return pieces, list(dict.fromkeys(notes))
