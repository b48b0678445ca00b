"""The contracts on offer, and choosing among them by the names that users give."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from funding_bt.errors import InputError, listing, unknown
from funding_bt.market.series import Series
from funding_bt.market.store import rows, snapshots
from funding_bt.market.store.folder import Store
from funding_bt.market.validate import validate
from funding_bt.mechanism.venue import Venue
from funding_bt.parallel import Executor

# Returns one contract's validated series, and appends its notes to the list that it is given.
Loader = Callable[[list[str]], list[Series]]
Offer = dict[tuple[Venue, str], Loader]


def load_all(loaders: Sequence[Loader], executor: Executor, notes: list[str]) -> list[Series]:
    def load(loader: Loader) -> tuple[list[Series], list[str]]:
        own_notes: list[str] = []
        return loader(own_notes), own_notes

    market = []
    for listing_periods, own_notes in executor.map(load, loaders):
        market += listing_periods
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
