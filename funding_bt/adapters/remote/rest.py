"""Filling the holes in a contract's stored rows from a REST feed."""

import time

import polars as pl

from funding_bt.adapters.remote.adapter import PRICE_TABLES, Feed
from funding_bt.adapters.remote.paging import Page, join_nearby, pages
from funding_bt.adapters.remote.state import FetchState
from funding_bt.market.spans import Span, without
from funding_bt.market.store import ledger
from funding_bt.market.tables import Contract
from funding_bt.readers.bars import published_premiums
from funding_bt.times import DAY

LATE_ROWS = 3 * DAY  # a hole this recent is asked for on every fetch, as rows can come late
CLOCK_MARGIN = 20  # seconds by which this clock may run ahead and still see no unfinished bar
SAVE_EVERY_SECONDS = 5.0
PLACEHOLDER_ZEROS = 240  # so many zero premiums in a row, on a dead contract, are not data


def fill_from_rest(state: FetchState, feed: Feed, source: str) -> None:
    """Fetch what `state` lacks of one feed.

    Rows are saved as they come, and on any failure, so that the next fetch resumes.
    """
    channel = f"{feed.table} from {source}"
    finished = state.now + 1 - (0 if feed.table == "settlements" else CLOCK_MARGIN)
    asked_before = ledger.asked(state.store, state.venue.name, state.symbol, channel)
    missing, due = state.missing(feed.table, channel, LATE_ROWS), state.due_within(feed.table)
    unsaved: list[Page] = []

    def save() -> None:
        batch = unsaved.copy()
        unsaved.clear()
        empty = [page for page in batch if page.rows is not None and page.rows.is_empty()]
        if tables := [page.rows for page in batch if page.rows is not None and len(page.rows)]:
            state.add(_as_contract(state, feed, pl.concat(tables), source))
        state.empty_replies[feed.table] += [(page.span, page.breaks_off) for page in empty]
        known = [page.span for page in batch if page.rows is None or len(page.rows)]
        # The wait for the next row is not a hole, so it is not worth remembering.
        holes = [(a, b) for (a, b), _, _ in empty if b < state.now - LATE_ROWS or b - a > due]
        state.record(channel, known, holes, wait=LATE_ROWS)

    def expects_rows(span: Span) -> bool:
        return any(end - start > due for start, end in without(span, asked_before))

    saved = time.monotonic()
    try:
        for start, end in reversed(join_nearby(missing, feed)):
            for page in pages(feed, state.symbol, (start, min(end, finished)), expects_rows):
                unsaved.append(page)
                if time.monotonic() - saved > SAVE_EVERY_SECONDS:
                    save()
                    saved = time.monotonic()
    finally:
        save()


def _as_contract(state: FetchState, feed: Feed, rows: pl.DataFrame, source: str) -> Contract:
    venue, symbol = state.venue, state.symbol
    rows = rows.with_columns(source=pl.lit(source))
    if feed.table == "settlements":
        rates = rows.filter(pl.col("rate").is_finite())
        published = published_premiums(venue, symbol, rates) if venue.premium_with_rate else None
        return Contract.of(venue, symbol, rates, published)

    value = pl.col("value" if feed.table in PRICE_TABLES else "premium")
    bars = rows.filter(value.is_finite()).sort("stamp")
    bars = bars.unique("time", keep="last", maintain_order=True)
    bars = bars.with_columns(stamp=pl.col("time") * 1000, width=feed.step)
    if feed.table in PRICE_TABLES:
        return Contract.of(venue, symbol, covariates={feed.table: bars.filter(value > 0)})
    # Bybit may serve zeros in place of a delisted contract's premiums. A live one's can be real.
    long_run = pl.len().over(value.rle_id()) >= pl.len().clip(upper_bound=PLACEHOLDER_ZEROS)
    dead = (pl.col("time") < (state.listing.listed or 0)) | (not state.listing.live)
    return Contract.of(venue, symbol, premiums=bars.filter(~((value == 0) & long_run & dead)))
