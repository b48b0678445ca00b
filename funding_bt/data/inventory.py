"""What the store holds, its gaps, and taking rows out of it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from funding_bt import times
from funding_bt.arguments import Names, PathLike, When, as_list, period
from funding_bt.arrays import Ints
from funding_bt.config import shipped
from funding_bt.data.contracts import select, stored
from funding_bt.errors import InputError, listing
from funding_bt.market.intervals import missing_settlements
from funding_bt.market.series import Series
from funding_bt.market.spans import covered, union
from funding_bt.market.store import rows, snapshots
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.mechanism.kernel import Bars
from funding_bt.mechanism.symbols import is_simulated
from funding_bt.mechanism.venue import Venue, named_venues
from funding_bt.parallel import Threads, usable_cores
from funding_bt.times import HOUR, format_duration, iso_time

_TEXT, _COUNT = pl.String(), pl.Int64()
_SUMMARY = pl.Schema(
    dict.fromkeys(["venue", "symbol", "first", "last"], _TEXT)
    | {"settlements": _COUNT, "intervals": _TEXT, "gaps": _COUNT, "missing": _COUNT}
    | {"bars": _TEXT, "premium_cover": pl.Float64(), "age_hours": pl.Float64(), "status": _TEXT}
    | {"covariates": _TEXT}
)
_GAPS = pl.Schema(
    dict.fromkeys(["venue", "symbol", "table", "after", "before"], _TEXT) | {"missing": _COUNT}
)
_SOURCES = pl.Schema(dict.fromkeys(["venue", "symbol", "source"], _TEXT) | {"rows": _COUNT})

Rows = Iterator[dict[str, Any]]


def list_data(
    venue: Names | None = None, *, symbols: Names | None = None, store: PathLike | None = None
) -> pl.DataFrame:
    """A row for each life of each stored contract: its span, intervals, gaps, premiums and age."""
    opened, now = Store(store_path(store)), times.now()
    offer = stored(opened, _venues(venue))
    seen = {each.name: snapshots.history(opened, each.name) for each in _venues(venue)}

    def describe(venue: Venue, symbol: str) -> Rows:
        listing_periods = offer[venue, symbol]([])
        past = seen[venue.name].get(symbol)
        for series in listing_periods:
            ended = (
                series is not listing_periods[-1]
                or series.delisted
                or (past and not past[-1][1].live)
            )
            status = "ended" if ended else "stale" if series.is_stale(now) else "current"
            yield _summary(series, now) | {
                "status": "simulated" if is_simulated(symbol) else status
            }
        if not listing_periods:
            rates = rows.load(opened, venue, symbol, premiums=False).settlements
            yield {"settlements": 0, "status": "no rates" if rates.is_empty() else "ended"}

    return _table(list(offer), symbols, describe, _SUMMARY)


def list_gaps(
    venue: Names | None = None, *, symbols: Names | None = None, store: PathLike | None = None
) -> pl.DataFrame:
    """Each hole in the settlements or the bars, with the rows on either side of it."""
    offer = stored(Store(store_path(store)), _venues(venue))

    def describe(venue: Venue, symbol: str) -> Rows:
        for series in offer[venue, symbol]([]):
            for i in np.flatnonzero(~series.follows[1:]):
                yield _gap("settlements", series.time[i : i + 2], series.hours[i + 1] * HOUR)
            for bars in series.bars:
                table = f"{format_duration(bars.width)} premiums"
                for i in np.flatnonzero(np.diff(bars.close) > bars.width):
                    yield _gap(table, bars.close[i : i + 2], bars.width)

    return _table(list(offer), symbols, describe, _GAPS)


def list_sources(
    venue: Names | None = None, *, symbols: Names | None = None, store: PathLike | None = None
) -> pl.DataFrame:
    """How many of each contract's rows came from each file, archive or API."""
    opened = Store(store_path(store))

    def describe(venue: Venue, symbol: str) -> Rows:
        for source, count in rows.sources(opened, venue.name, symbol).items():
            yield {"source": source, "rows": count}

    return _table(list(stored(opened, _venues(venue))), symbols, describe, _SOURCES)


def remove_data(
    venue: Names | None = None,
    *,
    symbols: Names | None = None,
    source: PathLike | None = None,
    start: When | None = None,
    end: When | None = None,
    store: PathLike | None = None,
) -> pl.DataFrame:
    """Take out the rows that match everything given. `symbols` or `source` must be.

    With `source`, values that its import replaced come back. Removed rows are kept in the store's
    `removed` folder, from which they can be imported again.
    """
    if not source and not (venue and symbols):
        raise InputError("Say what to remove: --source PATH, or --venue with --symbol.")
    opened, span = Store(store_path(store)), period(start, end)
    held = select(list(stored(opened, _venues(venue))), as_list(symbols))
    spellings = [str(source), str(Path(source).expanduser().resolve())] if source else []
    table = []
    for owner, symbol in held:
        removed = rows.remove(opened, owner.name, symbol, span, spellings)
        if any(removed.values()):
            table.append({"venue": owner.name, "symbol": symbol, **removed})
    if not table:
        sources = list_sources(venue, symbols=symbols, store=store)["source"].unique().sort()
        raise InputError(f"No row in {opened.root} matches. Its sources: {listing(sources, 5)}.")
    return pl.DataFrame(table)


def _venues(names: Names | None) -> tuple[Venue, ...]:
    return named_venues(names or list(shipped("venues")))


def _table(
    held: list[tuple[Venue, str]],
    symbols: Names | None,
    describe: Callable[[Venue, str], Rows],
    schema: pl.Schema,
) -> pl.DataFrame:
    def task(key: tuple[Venue, str]) -> list[dict[str, Any]]:
        return [{"venue": key[0].name, "symbol": key[1]} | row for row in describe(*key)]

    described = Threads(usable_cores()).map(task, select(held, as_list(symbols)))
    return pl.DataFrame([row for own in described for row in own], schema=schema)


def _summary(series: Series, now: int) -> dict[str, Any]:
    missing, _ = missing_settlements(series.time, series.hours, series.follows)
    return {
        "first": iso_time(series.time[0]),
        "last": iso_time(series.time[-1]),
        "settlements": len(series.time),
        "intervals": ",".join(f"{hours}h" for hours in np.unique(series.hours)[::-1]),
        "gaps": series.gaps,
        "missing": len(missing),
        "bars": ",".join(format_duration(bars.width) for bars in series.bars) or None,
        "premium_cover": _cover(series.bars, int(series.time[0]), int(series.time[-1])),
        "covariates": ",".join(series.covariates) or None,
        "age_hours": (now - int(series.time[-1])) / HOUR,
    }


def _cover(held: tuple[Bars, ...], first: int, last: int) -> float:
    """The share of the time from `first` to `last` that bars of any width cover."""
    spans = union(
        (max(start, first), min(end, last))
        for bars in held
        for start, end in covered(bars.close - bars.width, bars.close)
    )
    return sum(end - start for start, end in spans) / max(last - first, 1)


def _gap(table: str, edges: Ints, step: int) -> dict[str, Any]:
    after, before = edges
    missing = int((before - after - 1) // step)
    return {
        "table": table,
        "after": iso_time(after),
        "before": iso_time(before),
        "missing": missing,
    }
