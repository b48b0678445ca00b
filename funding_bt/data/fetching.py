"""`fetch`: from the venues into the store."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from funding_bt import times
from funding_bt.adapters.registry import ADAPTERS
from funding_bt.adapters.remote.download import Download, FetchRequest
from funding_bt.adapters.remote.state import FetchState
from funding_bt.arguments import Names, PathLike, When, as_list, period
from funding_bt.data.contracts import Loader, stored
from funding_bt.data.importing import merge_counts
from funding_bt.data.transfer import Transfer
from funding_bt.errors import FetchError, InputError
from funding_bt.interrupts import awaited
from funding_bt.market.series import Series
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.market.store.snapshots import Listing
from funding_bt.mechanism.venue import Venue, named_venues
from funding_bt.notes import announce, log
from funding_bt.progress import stage
from funding_bt.times import DAY, MINUTE, format_time, iso_time

DEFAULT_SYMBOLS = ("BTC", "ETH", "SOL")
DEFAULT_DAYS = 60
CONTRACTS_AT_ONCE = 6

_EARLIEST = times.parse_time("2019-01-01")  # before any of these venues had a perpetual
_TOLERABLE_REBUILD_BP = 0.25


def fetch(
    venue: Names,
    *,
    symbols: Names | None = None,
    all_symbols: bool = False,
    start: When | None = None,
    end: When | None = None,
    archive: bool = False,
    base_url: str | None = None,
    store: PathLike | None = None,
) -> Transfer:
    """Download the settlements, premiums and metadata that the store lacks.

    By default that is BTC, ETH and SOL for the 60 days before `end`, or before now. `archive`
    adds the venue's bulk files. `base_url` stands in for the venue's hosts.

    What failed is in the result's `failures`, and the rest is stored. If nothing at all was
    delivered, raises `FetchError`, or `InputError` if only the symbols were at fault.
    """
    if symbols and all_symbols:
        raise InputError("Give --symbol or --all, not both.")
    venues, now = named_venues(venue), times.now()
    first, stop = period(start, end)
    stop = min(stop, now + 1)
    first = max(first if start else (stop - DEFAULT_DAYS * DAY) // DAY * DAY, _EARLIEST)
    if first >= stop:
        raise InputError("There is nothing to fetch for those dates. Give ones from 2019 to now.")
    wanted = None if all_symbols else as_list(symbols) or DEFAULT_SYMBOLS
    order = FetchRequest(Store(store_path(store)), wanted, (first, stop), now, archive, base_url)
    if archive:
        for each in venues:
            absent = "" if each.endpoints.archive else f"{each.name} has no archive here."
            if remark := ADAPTERS[each.name].archive_terms or absent:
                log.warning(remark)

    downloads, filled = _download(venues, order)
    strangers = [message for download in downloads for message in download.strangers]
    failures = [message for download in downloads for message in download.failures]
    offer, rows, notes = stored(order.store, venues), [], []
    for listing, state in filled:
        loader = offer.get((state.venue, state.symbol))
        if loader is None and state.complete and not all_symbols:
            failures.append(f"{state.venue.name} {state.symbol}: no rows for those dates.")
        if loader is not None and (state.complete or state.merged):
            rows.append(_review(listing, state, loader, order))
        notes += state.notes
    announce(notes)
    if not rows:
        if strangers and not failures:
            raise InputError("\n".join(strangers))
        raise FetchError("\n".join((strangers + failures)[:12]) or "The venue has no such rows.")
    announce(strangers + failures, logging.ERROR)
    return Transfer(pl.DataFrame(rows, infer_schema_length=None), notes, strangers + failures)


def _download(
    venues: Sequence[Venue], order: FetchRequest
) -> tuple[list[Download], list[tuple[Listing, FetchState]]]:
    """Each venue has threads of its own, so that a slow or blocked one holds up no other."""
    stop = Event()
    with ExitStack() as stack:
        downloads = [
            stack.enter_context(closing(Download(venue, ADAPTERS[venue.name], order, stop)))
            for venue in venues
        ]
        pools = [stack.enter_context(ThreadPoolExecutor(CONTRACTS_AT_ONCE)) for _ in downloads]
        for pool in pools:
            stack.callback(partial(pool.shutdown, wait=False, cancel_futures=True))
        stack.callback(stop.set)  # on Ctrl-C, the threads save what they have and end

        lists = [pool.submit(each.contracts) for pool, each in zip(pools, downloads, strict=True)]
        tasks = [
            (listing, pool.submit(download.fill, listing))
            for pool, download, listed in zip(pools, downloads, lists, strict=True)
            for listing in awaited(listed)
        ]
        advance = stage("Fetching contracts", len(tasks))
        for _, task in tasks:
            task.add_done_callback(lambda _: advance())
        return downloads, [(listing, awaited(task)) for listing, task in tasks]


def _review(
    listing: Listing, state: FetchState, loader: Loader, order: FetchRequest
) -> dict[str, Any]:
    """A contract's row in the result. What deserves a remark goes into `state.notes`."""
    listing_periods = loader([])
    series = listing_periods[-1] if listing_periods else None
    error = series.rebuild_rmse(since=order.span[0]) if series else None
    if series:
        state.notes += _remarks(listing, state, series, error)
    return merge_counts(state.venue.name, state.symbol, state.merged, state.notes) | {
        "last": series and iso_time(series.time[-1]),
        "live": listing.live,
        "rebuild_rmse_bp": error and error * 1e4,
    }


def _remarks(
    listing: Listing, state: FetchState, series: Series, error: float | None
) -> Iterator[str]:
    venue, start = series.venue, max(state.span[0], listing.listed or 0)
    who = f"{venue.name} {series.symbol}"
    for table in ("settlements", "premiums") if state.complete else ():
        lacking = state.lacking(table)
        if lacking and lacking[0][0] <= start < lacking[0][1] - DAY:
            further = " --archive may reach further." if venue.endpoints.archive else ""
            span = " to ".join(
                format_time(edge // MINUTE * MINUTE) for edge in (start, lacking[0][1])
            )
            yield f"{who}: {table} from {span} are unavailable from the venue.{further}"
    typical = 1e4 * float(np.sqrt(np.mean(series.rate[series.time >= start] ** 2) if error else 0))
    if error and error * 1e4 > max(_TOLERABLE_REBUILD_BP, 0.1 * typical):
        yield (
            f"{who}: rates rebuilt from the premiums miss the settled ones by {error * 1e4:.2f} bp "
            "(RMSE), so a rule or a premium may be wrong. Correct the rule with --rules, or use "
            "models with input=rates."
        )
