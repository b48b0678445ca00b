"""From a request to validated series: the one way in for backtests, forecasts and studies."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from funding_bt.data.contracts import Loader, Offer, select, stored, stored_identity
from funding_bt.data.request import DataRequest
from funding_bt.errors import InputError, counted, listing
from funding_bt.market.series import Series
from funding_bt.market.simulator import simulate
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.market.tables import Contract, combine
from funding_bt.market.validate import validate, vet
from funding_bt.mechanism.venue import Venue
from funding_bt.notes import announcing
from funding_bt.parallel import Executor
from funding_bt.progress import tracked
from funding_bt.readers.interpret import Piece
from funding_bt.readers.reading import ReadOptions
from funding_bt.readers.sources import read_pieces
from funding_bt.scratch import Ref, ScratchStore


@dataclass
class Selection:
    """The contracts that a request chose, not yet loaded, and what a fetch had to say.

    `identity` is a hash of the contracts' files, if they all come from the store.
    """

    loaders: list[Loader] = field(default_factory=list)
    identity: str | None = None
    fetch_notes: list[str] = field(default_factory=list)
    fetch_failures: list[str] = field(default_factory=list)


def load_series(request: DataRequest, executor: Executor) -> tuple[list[Series], list[str]]:
    """Load every series into memory, log the notes, and return any fetch's failures too."""
    market: list[Series] = []
    with announcing([]) as notes:
        selection = select_contracts(request, executor, ScratchStore(), notes)
        loaded = executor.map(load_contract, selection.loaders)
        for series, remarks in tracked(loaded, "Loading contracts", len(selection.loaders)):
            market += series
            notes += remarks
    return market, selection.fetch_failures


def load_contract(loader: Loader) -> tuple[list[Series], list[str]]:
    """Run a loader, and return the contract's series with the notes on them."""
    notes: list[str] = []
    return loader(notes), notes


def select_contracts(
    request: DataRequest, executor: Executor, scratch: ScratchStore, notes: list[str]
) -> Selection:
    """Fetch if asked to, and find each contract of the request, in order of venue and symbol."""
    settings, selection = request.settings, Selection()
    cure = ""
    if request.data:
        offer = _from_files(request, executor, scratch, notes)
    elif settings.simulation:
        offer = {
            (venue, symbol): partial(
                _prepare,
                partial(simulate, venue, symbol, settings.simulation),
                request.until,
                validate,
            )
            for venue in settings.venues()
            for symbol in sorted(settings.simulation.symbols())
        }
    else:
        offer = _from_store(request, selection, notes)
        cure = " Add to the store with --fetch or `funding-bt import`, or try --sample."
    notes += _idle_rules(settings.venues(), offer)
    try:
        chosen = select(list(offer), settings.symbols)
    except InputError as error:
        raise InputError(f"{error}{cure}") from None
    selection.loaders = [offer[key] for key in chosen]
    if not (request.data or request.covariates or settings.simulation):
        selection.identity = stored_identity(Store(store_path(settings.store)), chosen)
    return selection


def _from_store(request: DataRequest, selection: Selection, notes: list[str]) -> Offer:
    settings, store = request.settings, Store(store_path(request.settings.store))
    venues = settings.venues()
    if settings.fetch:
        from funding_bt.data.refresh import refresh

        selection.fetch_notes, selection.fetch_failures = refresh(request, store)
    offer = stored(store, venues, until=request.until)
    if settings.fetch and not (settings.symbols or settings.all_symbols):
        offer = _only_default_symbols(offer, notes)
    if not offer:
        raise InputError(
            f"The store, {store.root}, has no data for {listing(venue.name for venue in venues)}. "
            "Add --fetch to download it, bring in your own files with `funding-bt import` or "
            "--data, or try the simulated market with --sample."
        )
    return offer


def _only_default_symbols(offer: Offer, notes: list[str]) -> Offer:
    """Keep the contracts that a fetch without symbols refreshes, as the others may be old."""
    from funding_bt.data.fetching import DEFAULT_SYMBOLS

    refreshed: Offer = {
        (venue, symbol): loader
        for (venue, symbol), loader in offer.items()
        if symbol in map(venue.symbols.native, DEFAULT_SYMBOLS)
    }
    if others := len(offer) - len(refreshed):
        notes.append(
            f"Left out {counted(others, 'stored contract')}: --fetch alone refreshes and runs "
            f"{listing(DEFAULT_SYMBOLS)}. Add --symbol or --all for others."
        )
    return refreshed


def _from_files(
    request: DataRequest, executor: Executor, scratch: ScratchStore, notes: list[str]
) -> Offer:
    settings, venues = request.settings, request.settings.venues()
    options = ReadOptions(
        venues,
        symbols=settings.symbols,
        timezone=settings.timezone,
        unit=settings.unit,
        columns=settings.columns,
        encoding=settings.encoding,
    )
    refs, with_rates = defaultdict(list), set()
    keep = partial(_put_aside, venues, scratch)
    for key, has_rates, ref in read_pieces(request.data, options, notes, executor.map, keep):
        refs[key].append(ref)
        with_rates |= {key} if has_rates else set()
    check = partial(vet, unit_declared=settings.unit is not None)
    offer: Offer = {}
    for key in sorted(refs):
        venue, symbol = venues[key[0]], key[1]
        if key in with_rates:
            offer[venue, symbol] = partial(
                _prepare, partial(_join, refs[key]), request.until, check
            )
        else:
            notes.append(f"{venue.name} {symbol}: it has premiums but no rates.")
    if not offer:
        raise InputError(
            f"{listing(settings.data, 3)}: no settled rates were found. "
            "Pass the funding history too: premiums alone give nothing to forecast."
        )
    return offer


def _put_aside(
    venues: Sequence[Venue], scratch: ScratchStore, piece: Piece
) -> tuple[tuple[int, str], bool, Ref[Contract]]:
    contract = piece.contract
    key = (venues.index(contract.venue), contract.symbol)
    return key, not contract.settlements.is_empty(), scratch.put(contract)


def _join(refs: list[Ref[Contract]]) -> Contract:
    return combine([ref.get() for ref in refs])


def _prepare(
    rows: Callable[[], Contract],
    until: int | None,
    check: Callable[[Contract, list[str]], list[Series]],
    notes: list[str],
) -> list[Series]:
    """Validate a contract's rows. They are cut first, as later rows help to tell an interval."""
    return check(rows() if until is None else rows().until(until), notes)


def _idle_rules(venues: Sequence[Venue], offer: Offer) -> list[str]:
    """Name the user's rules whose symbols match nothing, which is usually a typing slip."""
    return [
        f"{venue.name}: your rule for {listing(rule.symbols)} matches no contract in the data."
        for venue in venues
        for rule in venue.overrides
        if rule.symbols
        and not any(rule.covers(name) for at, name in offer if at.name == venue.name)
    ]
