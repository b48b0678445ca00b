"""The contracts on offer, and choosing among them by the names that users give."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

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
# Covariate tables by name, for each venue's name and symbol.
GivenCovariates = Mapping[tuple[str, str], Mapping[str, pl.DataFrame]]


def load_all(loaders: Sequence[Loader], executor: Executor, notes: list[str]) -> list[Series]:
    def load(loader: Loader) -> tuple[list[Series], list[str]]:
        own_notes: list[str] = []
        return loader(own_notes), own_notes

    market = []
    for listing_periods, own_notes in executor.map(load, loaders):
        market += listing_periods
        notes += own_notes
    return market


def stored(
    store: Store,
    venues: Sequence[Venue],
    until: int | None = None,
    covariates: GivenCovariates | None = None,
) -> Offer:
    """Return a loader for each of the store's contracts, under the terms of its own snapshots.

    With `until`, in epoch seconds, the loaders see only the rows and snapshots known by then.
    Each of `covariates` takes the place of the stored covariate of its name.
    """
    offer: Offer = {}
    held = store.contracts()
    for venue in venues:
        history = snapshots.history(store, venue.name)
        for symbol in (symbol for name, symbol in held if name == venue.name):
            seen = [each for each in history.get(symbol, ()) if until is None or each[0] <= until]
            given = (covariates or {}).get((venue.name, symbol), {})
            offer[venue, symbol] = partial(_load, store, venue, symbol, seen, until, given)
    return offer


def _load(
    store: Store,
    venue: Venue,
    symbol: str,
    seen: Sequence[tuple[int, snapshots.Listing]],
    until: int | None,
    covariates: Mapping[str, pl.DataFrame],
    notes: list[str],
) -> list[Series]:
    contract = rows.load(store, snapshots.informed(venue, seen), symbol).with_covariates(covariates)
    return validate(contract if until is None else contract.until(until), notes)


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
