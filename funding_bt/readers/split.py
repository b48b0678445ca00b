"""Dividing a table's rows by contract, and finding which venue and symbol each part belongs to."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath

import polars as pl

from funding_bt.errors import InputError, counted, listing
from funding_bt.mechanism.venue import Venue
from funding_bt.readers.cells import Cells
from funding_bt.readers.columns import ALIASES
from funding_bt.readers.names import (
    known_venues,
    partition_value,
    quote_in,
    split_venue,
    symbol_in,
    symbol_in_folders,
    venue_name,
    venues_in,
)
from funding_bt.readers.reading import RawTable
from funding_bt.readers.spool import Spool
from funding_bt.readers.table import Batch, Table
from funding_bt.readers.timestamps import parse_times

_LONGEST_SYMBOL = 64  # bytes, which keeps file names within every system's limit
_PADDING = " \t\xa0\"'"

_Owner = tuple[str | None, str | None]


@dataclass(frozen=True)
class Group:
    """One contract's parsed rows, with its venue and symbol as far as the table states them.

    `rows` has the columns `stamp` (epoch ms), `value`, `source` and `row`, and maybe others.
    """

    venue: str | None
    symbol: str | None
    rows: pl.DataFrame
    local_times: bool


def split_rows(
    table: Table,
    parse_values: Callable[[Batch], pl.Series],
    parse_others: Callable[[Batch], Iterable[pl.Series]],
    notes: list[str],
) -> Iterator[Group]:
    """Parse each batch of `table`, and yield each contract's rows from all the batches together.

    Rows with no value are left out, and counted in `notes`.
    """
    raw, groups, blanks, local = table.raw, defaultdict(list), Counter[str](), False
    spellings: dict[_Owner, _Owner] = {}
    with Spool() as spool:
        for batch in table.batches():
            values = parse_values(batch)
            if values.has_nulls():
                blanks[values.name] += 0 if table.roles.wide else values.null_count()
                batch, values = batch.filter(values.is_not_null()), values.drop_nulls()
            if len(values):
                stamp, is_local = parse_times(batch.cells("time"), batch.zone)
                local |= is_local
                columns = [pl.Series("stamp", stamp), values.alias("value"), batch.rows]
                for owner, rows in _by_owner(batch, pl.DataFrame([*columns, *parse_others(batch)])):
                    # A contract's bars must stay together, however each row spells it.
                    key = owner[0], owner[1] and owner[1].upper()
                    groups[spellings.setdefault(key, owner)].append(
                        spool.put(rows, int(rows.estimated_size()))
                    )
        if not groups:
            raise InputError(f"{raw.source} has no rows of data. Save it again, or leave it out.")
        for column, count in (+blanks).items():
            notes.append(f"{raw.source}: left out {counted(count, 'row')} with no {column}.")
        if table.roles.wide and (ignored := table.ignored_columns()):
            notes.append(f"{raw.source}: ignored the columns {listing(ignored, 5)}.")
        venue, symbol = _owner_around(raw)
        source = pl.Series("source", [raw.source], pl.Categorical())
        for owner in list(groups):
            parts = [ref.get() for ref in groups.pop(owner)]
            rows = parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=True)
            rows = rows.hstack([source.new_from_index(0, len(rows))])
            yield Group(owner[0] or venue, owner[1] or symbol, rows, local)


def _owner_around(raw: RawTable) -> _Owner:
    """Return the venue and symbol that hold for a whole table: by a key, a sheet or a partition."""
    folder = partition_value(raw.folders, ALIASES["venue"])
    labelled = venues_in((label for label in raw.labels if label != "ASTER"), known_venues())
    venue = labelled[0] if labelled else folder and venue_name(folder)
    return venue, partition_value(
        raw.folders, "symbol coin pair ticker instid instrument contract asset"
    )


def _by_owner(batch: Batch, rows: pl.DataFrame) -> Iterator[tuple[_Owner, pl.DataFrame]]:
    """Yield the rows of each venue and symbol in a batch."""
    keys = {}
    if "venue" in batch.columns and batch.owner.venue is None:
        cells = batch.cells("venue")
        if cells.values.count() and not cells.values.dtype.is_nested():
            keys["venue"] = _filled_venues(cells)
    if "symbol" in batch.columns and batch.owner.symbol is None:
        keys["symbol"] = batch.cells("symbol").values.cast(pl.String)
    for values, part in _partition(rows, keys):
        stated = dict(zip(keys, values, strict=True))
        venue, symbol = batch.owner
        if "symbol" in stated:
            tag, symbol = split_venue(_checked_symbol(stated["symbol"], batch.cells("symbol")))
            venue = venue or tag
        yield (venue_name(str(stated["venue"])) if "venue" in stated else venue, symbol), part


def _filled_venues(cells: Cells) -> pl.Series:
    """Return a column of venues with no blanks. A blank is clear only among rows of one venue."""
    venues = cells.values.cast(pl.String)
    if not venues.has_nulls():
        return venues
    first, *others = set(map(venue_name, venues.drop_nulls().unique()))
    if others:
        cells.refuse(venues.is_null(), "names no venue, though others do. Fill it in.")
    return venues.fill_null(first)


def _partition(
    rows: pl.DataFrame, keys: dict[str, pl.Series]
) -> Iterator[tuple[Sequence[str | None], pl.DataFrame]]:
    if all(not key.has_nulls() and (key == key[0]).all() for key in keys.values()):
        yield [key[0] for key in keys.values()], rows
        return
    owners = pl.DataFrame(keys)
    changes = pl.any_horizontal(pl.all().ne_missing(pl.all().shift())) | (
        pl.int_range(pl.len()) == 0
    )
    starts = owners.select(changes).to_series().arg_true()
    if len(starts) <= len(rows) // 8 and owners[starts].is_unique().all():
        # The table is sorted by contract, so slices will do.
        for start, stop in pairwise([*starts, len(rows)]):
            yield owners.row(start), rows[start:stop]
    else:
        parts = rows.with_columns(**keys).partition_by(*keys, as_dict=True, include_key=False)
        yield from parts.items()


def _checked_symbol(text: str | None, cells: Cells) -> str:
    # Not `clean_text`: NA and NULL can be tickers.
    symbol = (text or "").strip(_PADDING)
    garbled = "\N{REPLACEMENT CHARACTER}" in symbol or not symbol.isprintable()
    if garbled or not 0 < len(symbol.encode()) <= _LONGEST_SYMBOL:
        cells.refuse(cells.values.cast(pl.String).eq_missing(text), "is not a symbol. Correct it.")
    return symbol


def symbol_of(group: Group, raw: RawTable, venue: Venue, requested: Collection[str]) -> str | None:
    """Return a group's contract as `venue` names it, from the nearest place that states it."""
    if raw.symbol or group.symbol:
        symbol = raw.symbol or venue.symbols.native(group.symbol or "")
    else:
        # The name of a file's only table, such as ROWS, says little unless it is a pair.
        stem = raw.name.rpartition(".")[0]
        telling = [label for label in raw.labels if raw.has_siblings or quote_in(label)]
        labels = (*telling, stem, *(raw.labels if len(requested) != 1 else ()))
        named = next(filter(None, (symbol_in(label, venue, requested) for label in labels)), None)
        symbol = named or symbol_in_folders(raw.folders, venue, requested) or ""
    if len(symbol.encode()) > 2 * _LONGEST_SYMBOL:
        raise InputError(f"{raw.source}: {symbol[:80]!r} is too long for a symbol. Correct it.")
    return symbol or None


def venue_of(
    group: Group, raw: RawTable, venues: Sequence[Venue], notes: list[str]
) -> Venue | None:
    """Return which of `venues` a group is from, or None if it states another one."""
    if group.venue is not None:
        return next((each for each in venues if venue_name(each.name) == group.venue), None)
    by_name, path = {venue.name: venue for venue in venues}, (*raw.labels, raw.name, *raw.folders)
    named = list(by_name) if len(by_name) == 1 else venues_in(path, by_name)
    if len(named) != 1:
        raise InputError(
            f"{raw.source} does not say which of {listing(by_name)} it is from. Add a venue "
            "column, keep it in a folder named after the venue, or run one venue at a time."
        )
    if (hinted := venues_in(path, {*known_venues(), *named})) and named[0] not in hinted:
        notes.append(
            f"{PurePath(raw.source).parent}: read as {named[0]} data, "
            f"though its path says {min(hinted)}."
        )
    return by_name[named[0]]
