"""Dated snapshots of contract metadata. Venues publish only today's."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from msgspec import Struct
from msgspec.structs import asdict, replace

from funding_bt.market.store.folder import Store
from funding_bt.market.store.ledger import ledger_path
from funding_bt.market.tables import TIMESTAMP, conform
from funding_bt.mechanism.venue import Rule, Venue
from funding_bt.times import iso_time

_MAY_BE_ZERO = ("interest", "dead_zone")
_TERMS = (*_MAY_BE_ZERO, "multiplier", "cap", "floor")
_TIMES = ("seen", "listed", "delisted")

SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("venue", "symbol"), pl.String()),
        **dict.fromkeys(_TIMES, TIMESTAMP),
        "live": pl.Boolean(),
        **dict.fromkeys(("hours", *_TERMS), pl.Float64()),
    }
)


class Listing(Struct, frozen=True):
    """A contract as its venue describes it. Times are epoch seconds; `interest` is for 8 hours."""

    symbol: str
    live: bool = True
    listed: int | None = None
    delisted: int | None = None
    hours: float | None = None
    interest: float | None = None
    dead_zone: float | None = None
    multiplier: float | None = None
    cap: float | None = None
    floor: float | None = None


History = dict[str, list[tuple[int, Listing]]]


def history(store: Store, venue: str) -> History:
    """Each symbol's snapshots, oldest first, with the time at which each was first seen."""
    table = store.read_table(_path(store, venue), SCHEMA).drop("venue")
    seen: History = {}
    for row in table.with_columns(pl.col(_TIMES).dt.epoch("s")).to_dicts():
        seen.setdefault(row["symbol"], []).append((row.pop("seen"), Listing(**row)))
    return seen


def last_checked(store: Store, venue: str) -> int:
    return int(store.read_json(ledger_path(store, venue)).get("contracts", 0))


def add_snapshot(store: Store, venue: str, listings: Sequence[Listing], now: int) -> None:
    """Keep the listings that differ from their latest snapshot."""
    with store.writing(venue) as writer:
        latest = {past[-1][1] for past in history(store, venue).values()}
        if changed := [asdict(listing) for listing in listings if listing not in latest]:
            rows = pl.DataFrame(changed, infer_schema_length=None)
            rows = rows.with_columns(venue=pl.lit(venue), seen=pl.lit(now))
            rows = conform(rows.with_columns(pl.col(_TIMES).cast(pl.Int64) * 1000), SCHEMA)
            path = _path(store, venue)
            writer.table(path, pl.concat([store.read_table(path, SCHEMA), rows]))
        writer.json(ledger_path(store, venue), {"contracts": now})


def informed(venue: Venue, snapshots: Sequence[tuple[int, Listing]]) -> Venue:
    """The venue as one contract's snapshots describe it.

    Terms hold from when they were seen. A delisting holds from its own date, however late it was
    learnt: it says which rows are real, and tells a model nothing.
    """
    rules, delistings = [], set()
    for seen, listing in snapshots:
        terms = {key: getattr(listing, key) for key in _TERMS}
        # A cap or multiplier of zero is how venues say "none", and G cannot have one.
        usable = {key: value for key, value in terms.items() if value or key in _MAY_BE_ZERO}
        rules.append(Rule(since=iso_time(seen), **usable))
        if not listing.live:
            delistings.add(listing.delisted or seen)
    for delisted in delistings:
        rules.append(Rule(since=iso_time(delisted + 1), listed=False))
        returns = [
            listing.listed if (listing.listed or 0) > delisted else seen
            for seen, listing in snapshots
            if listing.live and seen > delisted and listing.delisted != delisted
        ]
        if returns:
            rules.append(Rule(since=iso_time(returns[0] or 0), listed=True))
    announced = [
        (seen, int(each.hours or 0)) for seen, each in snapshots if each.hours in venue.intervals
    ]
    return replace(venue, snapshots=tuple(rules), announced_interval=max(announced, default=(0, 0)))


def _path(store: Store, venue: str) -> Path:
    return store.root / "contracts" / f"{venue}.parquet"
