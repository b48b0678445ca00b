"""`import_data`: from a user's files and frames into the store."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from funding_bt.arguments import Names, PathLike, as_list
from funding_bt.data.contracts import load_all, select
from funding_bt.data.transfer import Transfer
from funding_bt.errors import InputError, counted, listing, unknown
from funding_bt.market.series import Series
from funding_bt.market.store import rows
from funding_bt.market.store.folder import TABLES, Store
from funding_bt.market.store.location import store_path
from funding_bt.market.tables import Contract, combine
from funding_bt.market.validate import vet
from funding_bt.mechanism.venue import named_venues
from funding_bt.notes import announce
from funding_bt.parallel import Threads, usable_cores
from funding_bt.readers.cells import UNITS
from funding_bt.readers.interpret import Piece
from funding_bt.readers.reading import ReadOptions
from funding_bt.readers.sources import contracts_of, read_pieces

_ON_CONFLICT = ("keep", "replace")


def import_data(
    data: Any,
    venue: Names,
    *,
    symbols: Names | None = None,
    timezone: str | None = None,
    unit: str | None = None,
    columns: Mapping[str, str] | None = None,
    on_conflict: str = "keep",
    store: PathLike | None = None,
) -> Transfer:
    """Add the rows of paths or frames to the store, read just as `backtest` reads `data`.

    A value that disagrees with a stored one is reported and the stored one kept, unless
    `on_conflict` is `replace`. Everything is checked first, so an `InputError` stores nothing.
    """
    if on_conflict not in _ON_CONFLICT:
        raise unknown("way with conflicts", on_conflict, _ON_CONFLICT)
    if unit is not None and unit not in UNITS:
        raise unknown("unit", unit, UNITS)
    venues, target = named_venues(venue), Store(store_path(store))
    reading = ReadOptions(venues, tuple(as_list(symbols)), timezone, unit, columns or {})
    # Whole paths are recorded, so that an import can be undone from any folder.
    items = [
        Path(item).expanduser().resolve() if isinstance(item, str | os.PathLike) and item else item
        for item in as_list(data)
    ]
    executor = Threads(usable_cores())
    notes: list[str] = []
    pieces = read_pieces(items, reading, notes, executor.map)
    found = {(each.venue, each.symbol): each for each in contracts_of(pieces, venues)}
    if not found:
        raise InputError("The data holds no rates and no premiums. Pass a funding history.")
    contracts = [found[key] for key in select(list(found), reading.symbols)]
    load_all([partial(_check, target, each, unit) for each in contracts], executor, notes)

    def write(contract: Contract) -> dict[str, rows.Merged]:
        return rows.merge(target, contract, [], replace=on_conflict == "replace")

    table = [
        merge_counts(contract.venue.name, contract.symbol, merged, notes, on_conflict)
        for contract, merged in zip(contracts, executor.map(write, contracts), strict=True)
    ]
    announce(notes)
    return Transfer(pl.DataFrame(table), notes, understood=_understood(pieces))


def merge_counts(
    venue: str,
    symbol: str,
    merged: Mapping[str, rows.Merged],
    notes: list[str],
    on_conflict: str = "keep",
) -> dict[str, Any]:
    """A contract's row in a `Transfer`. Its conflicts are described in `notes`."""
    tallies = [merged.get(table, rows.Merged()) for table in TABLES]
    for table, tally in zip(TABLES, tallies, strict=True):
        if tally.conflicts:
            outcome = "Replaced the stored ones." if on_conflict == "replace" else (
                "Kept the stored ones; `import --on-conflict replace` overrules them."
            )  # fmt: skip
            notes.append(
                f"{venue} {symbol}: {counted(tally.conflicts, 'conflict')} in {table}, "
                f"such as {tally.first_conflict}. {outcome}"
            )
    return {
        "venue": venue,
        "symbol": symbol,
        "new_settlements": tallies[0].added,
        "new_premiums": tallies[1].added,
        "already_held": sum(tally.unchanged for tally in tallies),
        "conflicts": sum(tally.conflicts for tally in tallies),
    }


def _check(store: Store, contract: Contract, unit: str | None, notes: list[str]) -> list[Series]:
    """Premiums that come alone must explain the rates already stored."""
    alone = contract.settlements.is_empty()
    if alone:
        contract = combine([contract, rows.load(store, contract.venue, contract.symbol, False)])
    vet(contract, notes, unit_declared=alone or unit is not None)
    return []


def _understood(pieces: Sequence[Piece]) -> list[str]:
    sources: dict[str, dict[str, None]] = defaultdict(dict)
    for piece in pieces:
        sources[piece.understood][piece.source] = None
    return [f"{listing(names, 2)}: {how}." for how, names in sources.items()]
