"""Getting the validated series that a run's settings ask for."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from funding_bt.arguments import as_list
from funding_bt.data.contracts import Loader, Offer, load_all, select, stored
from funding_bt.engine.settings import Settings
from funding_bt.errors import InputError, listing
from funding_bt.market.series import Series
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.market.tables import Contract, combine
from funding_bt.market.validate import validate, vet
from funding_bt.mechanism.venue import Venue
from funding_bt.notes import announce
from funding_bt.parallel import Executor
from funding_bt.readers.interpret import Piece
from funding_bt.readers.reading import ReadOptions
from funding_bt.readers.sources import read_pieces
from funding_bt.scratch import Ref, ScratchStore
from funding_bt.times import format_time


def load_market(settings: Settings, data: Any, executor: Executor) -> list[Series]:
    """All the series, in memory. Notes on them are logged."""
    notes: list[str] = []
    try:
        return load_all(
            find_contracts(settings, data, executor, ScratchStore(), notes), executor, notes
        )
    finally:
        announce(notes)


def find_contracts(
    settings: Settings, data: Any, executor: Executor, scratch: ScratchStore, notes: list[str]
) -> list[Loader]:
    """How to get each contract that is asked for, by venue and symbol. `data` may hold frames."""
    venues, data = settings.venues(), as_list(data) or settings.data
    if data:
        offer = _from_data(settings, data, executor, scratch, notes)
    elif settings.simulation:
        symbols = sorted(settings.simulation.symbols())
        offer = {
            (venue, symbol): partial(_simulate, venue, symbol, settings.simulation)
            for venue in venues
            for symbol in symbols
        }
    else:
        store = Store(store_path(settings.store))
        if not (offer := stored(store, venues)):
            raise InputError(
                f"The store, {store.root}, has no data for {listing(v.name for v in venues)}. "
                "Add --fetch to download it, bring in your own files with `funding-bt import` or "
                "--data, or try the simulated market with --sample."
            )
    for venue in venues:
        symbols = [symbol for owner, symbol in offer if owner.name == venue.name]
        for rule in venue.overrides:
            if rule.symbols and not any(map(rule.covers, symbols)):
                named = listing(rule.symbols)
                notes.append(
                    f"{venue.name}: your rule for {named} matches no contract in the data."
                )
    try:
        return [offer[key] for key in select(list(offer), settings.symbols)]
    except InputError as error:
        if data or settings.simulation:
            raise
        cure = "Add to the store with --fetch or `funding-bt import`, or try --sample."
        raise InputError(f"{error} {cure}") from None


def _simulate(venue: Venue, symbol: str, simulation: Simulation, notes: list[str]) -> list[Series]:
    return validate(simulate(venue, symbol, simulation), notes)


def _from_data(
    settings: Settings,
    data: Sequence[Any],
    executor: Executor,
    scratch: ScratchStore,
    notes: list[str],
) -> Offer:
    venues = settings.venues()
    reading = ReadOptions(
        venues, settings.symbols, settings.timezone, settings.unit, settings.columns
    )
    pieces, with_rates = defaultdict(list), set()
    keep = partial(_shelve, venues, scratch)
    for key, has_rates, ref in read_pieces(data, reading, notes, executor.map, keep):
        pieces[key].append(ref)
        with_rates |= {key} if has_rates else set()
    offer: Offer = {}
    for key in sorted(pieces):
        venue, symbol = venues[key[0]], key[1]
        if key in with_rates:
            offer[venue, symbol] = partial(_vet, pieces[key], settings.unit is not None)
        else:
            notes.append(f"{venue.name} {symbol}: it has premiums but no rates.")
    if not offer:
        raise InputError(
            f"{listing(settings.data, 3)}: no settled rates were found. "
            "Pass the funding history too: premiums alone give nothing to forecast."
        )
    return offer


def _shelve(
    venues: Sequence[Venue], scratch: ScratchStore, piece: Piece
) -> tuple[tuple[int, str], bool, Ref[Contract]]:
    contract = piece.contract
    key = (venues.index(contract.venue), contract.symbol)
    return key, not contract.settlements.is_empty(), scratch.put(contract)


def _vet(pieces: list[Ref[Contract]], unit_declared: bool, notes: list[str]) -> list[Series]:
    return vet(combine([piece.get() for piece in pieces]), notes, unit_declared=unit_declared)


def stale_message(venue: str, symbol: str, last: int) -> str:
    return f"{venue} {symbol} is stale: its last settlement was {format_time(last)}."
