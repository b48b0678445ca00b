"""Getting the validated series that a run's settings ask for."""

from collections.abc import Sequence
from typing import Any

from funding_bt.adapters.interpret import Reading
from funding_bt.adapters.sources import read_contracts
from funding_bt.api.settings import Settings
from funding_bt.engine.executor import Threads
from funding_bt.errors import InputError, listing, unknown
from funding_bt.market.series import Series
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.tables import Contract
from funding_bt.market.validate import validate
from funding_bt.mechanism.symbols import SIMULATED_PREFIX, asset_of, split_pair
from funding_bt.mechanism.venue import Venue


def load_market(
    settings: Settings, data: Sequence[Any], executor: Threads, notes: list[str]
) -> list[Series]:
    """The series to backtest, by venue and symbol. `data` holds the paths and frames."""
    venues = settings.venues()
    if data:
        reading = Reading(venues, settings.symbols, settings.timezone, settings.unit)
        contracts = read_contracts(data, reading, notes, executor.map)
        held = [(contract.venue, contract.symbol) for contract in contracts]
        if not held:
            raise InputError(
                f"{listing(settings.data, 3)}: no settled rates were found. "
                "Pass the funding history too: premiums alone give nothing to forecast."
            )
    elif settings.sample or settings.simulation:
        simulation = settings.simulation or Simulation()
        held = [(venue, symbol) for venue in venues for symbol in sorted(simulation.symbols())]
    else:
        raise InputError(
            f"There is no data for {listing(venue.name for venue in venues)}. Pass your files "
            "with --data PATH, or try the simulated market with --sample. (This version has no "
            "store, and so no --fetch or import.)"
        )
    _note_idle_rules(held, venues, notes)

    def prepare(number: int) -> tuple[list[Series], list[str]]:
        own_notes: list[str] = []
        contract: Contract = contracts[number] if data else simulate(*held[number], simulation)
        return validate(contract, own_notes), own_notes

    market = []
    for lives, own_notes in executor.map(prepare, _select(held, settings.symbols)):
        market += lives
        notes += own_notes
    return market


def match_symbol(text: str, venue: Venue, held: Sequence[str]) -> list[str]:
    """The contracts that `text` names: the exact one, or else those on the same asset."""
    native = venue.symbols.native(text)
    if exact := [symbol for symbol in held if symbol.upper() == native.upper()]:
        return exact
    quote = split_pair(text)[1]
    return [
        symbol
        for symbol in held
        if asset_of(symbol) == asset_of(native)
        and (quote is None or split_pair(symbol)[1] in (None, quote))
        and (symbol.startswith(SIMULATED_PREFIX) or not native.startswith(SIMULATED_PREFIX))
        and (":" in symbol) == (":" in native)
    ]


def _select(held: list[tuple[Venue, str]], requested: Sequence[str]) -> list[int]:
    """The positions in `held` of the contracts that were asked for; all, if none was."""
    if not requested:
        return list(range(len(held)))
    by_venue: dict[Venue, list[str]] = {}
    for venue, symbol in held:
        by_venue.setdefault(venue, []).append(symbol)
    chosen = set()
    for text in requested:
        found = {venue: match_symbol(text, venue, symbols) for venue, symbols in by_venue.items()}
        if not any(found.values()):
            raise unknown("symbol", text, (symbol for _, symbol in held), " in the data")
        for venue, symbols in found.items():
            if len(symbols) > 1:
                raise InputError(f"{text!r} could be {listing(symbols)}. Give the full symbol.")
            chosen |= {(venue.name, symbol) for symbol in symbols}
    return [n for n, (venue, symbol) in enumerate(held) if (venue.name, symbol) in chosen]


def _note_idle_rules(
    held: list[tuple[Venue, str]], venues: Sequence[Venue], notes: list[str]
) -> None:
    for venue in venues:
        symbols = [symbol for owner, symbol in held if owner.name == venue.name]
        for rule in venue.overrides:
            if rule.symbols and not any(map(rule.covers, symbols)):
                named = listing(rule.symbols)
                notes.append(
                    f"{venue.name}: your rule for {named} matches no contract in the data."
                )
