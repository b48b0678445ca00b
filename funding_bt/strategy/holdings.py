"""Reading the positions that a user holds, for `carry --held`."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from funding_bt.arrays import Bools
from funding_bt.errors import InputError, listing, unknown
from funding_bt.mechanism.symbols import asset_of
from funding_bt.readers.columns import Layout, Roles
from funding_bt.readers.files import open_tables
from funding_bt.readers.reading import RawTable
from funding_bt.readers.sources import as_polars
from funding_bt.strategy.settings import Kind
from funding_bt.strategy.universe import Universe

EXPECTED = (
    "Holdings need the columns short_venue, short_symbol, long_venue and long_symbol, blank for "
    "spot, or else venue, symbol and side."
)
_SIDES = ("short", "long")
_ZERO = re.compile(r"0+([.,]0*)?")
_LONGEST_HEADER = 4096  # bytes

Contract = tuple[str, str]  # a venue and a symbol, as the user wrote them


class Holding(NamedTuple):
    """One position, and the place in the user's file that states it. Spot is None."""

    place: str
    short: Contract | None
    long: Contract | None

    @property
    def kind(self) -> Kind:
        return "pair" if self.short and self.long else "short" if self.short else "long"


def read_holdings(held: Any) -> list[Holding]:
    """Return the positions in a file or a frame.

    A row is passed over if its `action` is blank or `close`, or its `weight` is zero. So the last
    table of `carry` will do, and so will the ledger's rows for one decision.
    """
    if not isinstance(held, str | os.PathLike):
        if isinstance(held, list | tuple):
            if not all(isinstance(row, Mapping) for row in held):
                raise InputError(f"Give --held as a path, a frame or a list of rows. {EXPECTED}")
            held = pl.DataFrame(held, infer_schema_length=None)
        return list(_holdings(RawTable(as_polars(held, 1), "the frame of holdings", first_row=0)))
    path = Path(held).expanduser()
    if not path.is_file():
        raise InputError(f"`--held {path}` is not a file. Check the path.")
    if path.stat().st_size < _LONGEST_HEADER and _lists_nothing(path.read_bytes()):
        return []
    layout = Layout(lambda names: Roles({}, _is_complete(names)), lambda _: EXPECTED, None, False)
    return [holding for raw in open_tables(path, layout) for holding in _holdings(raw)]


def _key(name: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", name.lower()))


def _is_complete(names: Sequence[str]) -> bool:
    return not {"symbol", "short_symbol", "long_symbol"}.isdisjoint(map(_key, names))


def _lists_nothing(content: bytes) -> bool:
    """Tell an empty JSON list, or a header alone: what `carry` prints when it holds nothing."""
    text = content.decode("utf-8-sig", "replace").strip()
    header = "\n" not in text and not text.startswith(("[", "{"))
    return "".join(text.split()) == "[]" or (header and _is_complete(re.split(r"[,;\t|]", text)))


def _holdings(raw: RawTable) -> Iterator[Holding]:
    if raw.table.is_empty():
        return
    if not _is_complete(raw.table.columns):
        raise InputError(f"{raw.source} has the columns {listing(raw.table.columns)}. {EXPECTED}")
    for number, cells in enumerate(raw.table.iter_rows(named=True), raw.first_row):
        row = {
            _key(name): "" if cell is None else str(cell).strip() for name, cell in cells.items()
        }
        place, action = f"{raw.source}, row {number}", row.get("action", "keep").lower()
        if action not in ("", "open", "keep", "close"):
            raise InputError(f"{place}: the action {action!r} is not open, keep or close.")
        if (
            not any(row.values())
            or action in ("", "close")
            or _ZERO.fullmatch(row.get("weight", ""))
        ):
            continue
        if row.get("symbol"):
            if (side := row.get("side", row.get("position", "short")).lower()) not in _SIDES:
                raise InputError(f"{place}: the side {side!r} is not short or long. Correct it.")
            row |= {f"{side}_venue": row.get("venue", ""), f"{side}_symbol": row["symbol"]}
        short, long = (_contract(row, side, place) for side in _SIDES)
        if not (short or long):
            raise InputError(f"{place} names no contract. {EXPECTED}")
        yield Holding(place, short, long)


def _contract(row: Mapping[str, str], side: str, place: str) -> Contract | None:
    venue, symbol = (row.get(f"{side}_{part}", "") for part in ("venue", "symbol"))
    if "spot" in (venue.lower(), symbol.lower()):
        return None
    if venue and not symbol:
        raise InputError(
            f"{place}: the {side} leg has a venue and no symbol. Give both or neither."
        )
    return (venue, symbol) if symbol else None


def find_positions(
    held: Sequence[Holding], universe: Universe, kinds: Collection[Kind]
) -> tuple[Bools, pl.DataFrame]:
    """Mark the universe's positions that are held, and list the holdings that are none of them.

    Those are of contracts that are stale, delisted or too new, and can only be closed.
    """
    venues = {leg.venue.name: leg.venue for leg in universe.legs}
    symbols = {
        name: [leg.key.symbol for leg in universe.legs if leg.venue.name == name] for name in venues
    }

    def resolve(contract: Contract | None, place: str) -> tuple[str | None, str | None]:
        if contract is None:
            return None, None
        venue = contract[0].lower() or (next(iter(venues)) if len(venues) == 1 else "")
        if not venue:
            raise InputError(f"{place}: {contract[1]} has no venue. Give one of {listing(venues)}.")
        if venue not in venues:
            error = unknown("venue", venue, venues, f" in {place}")
            raise InputError(f"{error} Correct it, or add it with --venue.")
        found = venues[venue].symbols.match(contract[1], dict.fromkeys(symbols[venue]))
        if len(found) > 1:
            raise InputError(
                f"{place}: {contract[1]!r} could be {listing(found)}. Write it in full."
            )
        if not found:
            error = unknown(
                "symbol",
                venues[venue].symbols.native(contract[1]),
                symbols[venue],
                f" for {venue} in {place}",
            )
            raise InputError(f"{error} Correct it, or add its rates to the data.")
        return venue, found[0]

    numbers = {names: number for number, names in enumerate(universe.names.rows())}
    holding, unavailable, places = np.zeros(len(universe.sign), bool), [], dict[Any, str]()
    for each in held:
        names = (*resolve(each.short, each.place), *resolve(each.long, each.place))
        if each.kind == "pair" and names[0] == names[2]:
            raise InputError(f"{each.place}: both legs are on {names[0]}. A pair needs two venues.")
        if each.kind not in kinds:
            flags = " ".join(f"--position {kind}" for kind in (*kinds, each.kind))
            raise InputError(
                f"{each.place}: it is a {each.kind}, which this policy never holds. "
                f"Give `{flags}`, or leave the row out."
            )
        if places.setdefault(names, each.place) != each.place:
            raise InputError(
                f"{each.place}: the position is also in {places[names]}. List each one once, and "
                "from a ledger take one book at one time."
            )
        if names in numbers:
            holding[numbers[names]] = True
        else:
            unavailable.append((asset_of(names[1] or names[3] or ""), *names))
    schema = dict.fromkeys(("asset", *universe.names.columns), pl.String)
    return holding, pl.DataFrame(unavailable, schema, orient="row")
