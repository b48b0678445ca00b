"""Getting the validated series that a run's settings ask for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from funding_bt.adapters.readers.interpret import Piece
from funding_bt.adapters.readers.reading import Reading
from funding_bt.adapters.readers.sources import read_pieces
from funding_bt.api.common import announce, as_list
from funding_bt.api.settings import Settings
from funding_bt.engine.executor import Executor
from funding_bt.engine.shelf import Shelf, Ticket
from funding_bt.engine.survey import Loader
from funding_bt.errors import InputError, listing, unknown
from funding_bt.market.series import Series
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.store import rows, snapshots
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.market.tables import Contract, combine
from funding_bt.market.validate import validate, vet
from funding_bt.mechanism.venue import Venue
from funding_bt.times import format_time

Offer = dict[tuple[Venue, str], Loader]


def load_market(settings: Settings, data: Any, executor: Executor) -> list[Series]:
    """All the series, in memory. Notes on them are logged."""
    notes: list[str] = []
    try:
        return load_all(find_contracts(settings, data, executor, Shelf(), notes), executor, notes)
    finally:
        announce(notes)


def find_contracts(
    settings: Settings, data: Any, executor: Executor, shelf: Shelf, notes: list[str]
) -> list[Loader]:
    """How to get each contract that is asked for, by venue and symbol. `data` may hold frames."""
    venues, data = settings.venues(), as_list(data) or settings.data
    if data:
        offer = _from_data(settings, data, executor, shelf, notes)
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


def load_all(loaders: Sequence[Loader], executor: Executor, notes: list[str]) -> list[Series]:
    def load(loader: Loader) -> tuple[list[Series], list[str]]:
        own_notes: list[str] = []
        return loader(own_notes), own_notes

    market = []
    for lives, own_notes in executor.map(load, loaders):
        market += lives
        notes += own_notes
    return market


def stored(store: Store, venues: Sequence[Venue]) -> Offer:
    """The store's contracts, each under its own metadata snapshots."""
    offer: Offer = {}
    held = store.contracts()
    for venue in venues:
        seen = snapshots.history(store, venue.name)
        for symbol in (symbol for name, symbol in held if name == venue.name):
            offer[venue, symbol] = partial(_load, store, venue, symbol, seen.get(symbol, ()))
    return offer


def _load(store: Store, venue: Venue, symbol: str, seen: Any, notes: list[str]) -> list[Series]:
    informed = snapshots.informed(venue, seen)
    return validate(replace(rows.load(store, venue, symbol), venue=informed), notes)


def select(held: Sequence[tuple[Venue, str]], requested: Sequence[str]) -> list[tuple[Venue, str]]:
    """Those of `held` that were asked for; all, if none was."""
    by_venue: dict[Venue, list[str]] = {}
    for venue, symbol in held:
        by_venue.setdefault(venue, []).append(symbol)
    chosen = set()
    for text in requested:
        found = {venue: venue.symbols.match(text, symbols) for venue, symbols in by_venue.items()}
        if not any(found.values()):
            raise unknown("symbol", text, (symbol for _, symbol in held), " in the data")
        for venue, symbols in found.items():
            if len(symbols) > 1:
                raise InputError(f"{text!r} could be {listing(symbols)}. Give the full symbol.")
            chosen |= {(venue, symbol) for symbol in symbols}
    return [key for key in held if key in chosen or not requested]


def _simulate(venue: Venue, symbol: str, simulation: Simulation, notes: list[str]) -> list[Series]:
    return validate(simulate(venue, symbol, simulation), notes)


def _from_data(
    settings: Settings, data: Sequence[Any], executor: Executor, shelf: Shelf, notes: list[str]
) -> Offer:
    venues = settings.venues()
    reading = Reading(venues, settings.symbols, settings.timezone, settings.unit, settings.columns)
    pieces, with_rates = defaultdict(list), set()
    keep = partial(_shelve, venues, shelf)
    for key, has_rates, ticket in read_pieces(data, reading, notes, executor.map, keep):
        pieces[key].append(ticket)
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
    venues: Sequence[Venue], shelf: Shelf, piece: Piece
) -> tuple[tuple[int, str], bool, Ticket[Contract]]:
    contract = piece.contract
    key = (venues.index(contract.venue), contract.symbol)
    return key, not contract.settlements.is_empty(), shelf.put(contract)


def _vet(pieces: list[Ticket[Contract]], unit_declared: bool, notes: list[str]) -> list[Series]:
    return vet(combine([piece.get() for piece in pieces]), notes, unit_declared=unit_declared)


def stale_message(venue: str, symbol: str, last: int) -> str:
    return f"{venue} {symbol} is stale: its last settlement was {format_time(last)}."
