"""Getting the validated series that a run's settings ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from funding_bt.adapters.readers.reading import Reading
from funding_bt.adapters.readers.sources import contracts_of, read_pieces
from funding_bt.api.settings import Settings
from funding_bt.engine.executor import Threads
from funding_bt.errors import InputError, listing, unknown
from funding_bt.market.series import Series
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.store import rows, snapshots
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.market.validate import validate, vet
from funding_bt.mechanism.venue import Venue
from funding_bt.times import format_time

# For each venue and symbol on offer, how to get its series, given a list for notes.
Loader = Callable[[list[str]], list[Series]]
Offer = dict[tuple[Venue, str], Loader]


def load_market(
    settings: Settings, data: Sequence[Any], executor: Threads, notes: list[str]
) -> list[Series]:
    """The series to backtest, by venue and symbol. `data` holds the paths and frames."""
    venues = settings.venues()
    if data:
        offer = _from_data(settings, data, executor, notes)
    elif settings.simulation:
        offer = _simulated(venues, settings.simulation)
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
        chosen = select(list(offer), settings.symbols)
    except InputError as error:
        if data or settings.simulation:
            raise
        cure = "Add to the store with --fetch or `funding-bt import`, or try --sample."
        raise InputError(f"{error} {cure}") from None
    return load_all([offer[key] for key in chosen], executor, notes)


def load_all(loaders: Sequence[Loader], executor: Threads, notes: list[str]) -> list[Series]:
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

    def loader(venue: Venue, symbol: str, seen: snapshots.History) -> Loader:
        def load(notes: list[str]) -> list[Series]:
            informed = snapshots.informed(venue, seen.get(symbol, ()))
            return validate(replace(rows.load(store, venue, symbol), venue=informed), notes)

        return load

    offer: Offer = {}
    held = store.contracts()
    for venue in venues:
        seen = snapshots.history(store, venue.name)
        offer |= {(venue, s): loader(venue, s, seen) for name, s in held if name == venue.name}
    return offer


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


def _simulated(venues: Sequence[Venue], simulation: Simulation) -> Offer:
    def loader(venue: Venue, symbol: str) -> Loader:
        return lambda notes: validate(simulate(venue, symbol, simulation), notes)

    return {(v, s): loader(v, s) for v in venues for s in sorted(simulation.symbols())}


def _from_data(
    settings: Settings, data: Sequence[Any], executor: Threads, notes: list[str]
) -> Offer:
    venues = settings.venues()
    reading = Reading(venues, settings.symbols, settings.timezone, settings.unit, settings.columns)
    offer: Offer = {}
    for contract in contracts_of(read_pieces(data, reading, notes, executor.map), venues):
        if contract.settlements.is_empty():
            notes.append(f"{contract.venue.name} {contract.symbol}: it has premiums but no rates.")
        else:
            declared = settings.unit is not None
            offer[contract.venue, contract.symbol] = partial(vet, contract, unit_declared=declared)
    if not offer:
        raise InputError(
            f"{listing(settings.data, 3)}: no settled rates were found. "
            "Pass the funding history too: premiums alone give nothing to forecast."
        )
    return offer


def stale_message(series: Series) -> str:
    last = format_time(series.time[-1])
    return f"{series.venue.name} {series.symbol} is stale: its last settlement was {last}."
