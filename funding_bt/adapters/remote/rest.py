"""Filling a contract's holes from a REST feed."""

import time

import polars as pl

from funding_bt.adapters.remote.adapter import Feed
from funding_bt.adapters.remote.paging import gather, pages
from funding_bt.adapters.remote.state import FetchState
from funding_bt.market.spans import Span
from funding_bt.market.tables import Contract
from funding_bt.readers.bars import published_premiums
from funding_bt.times import DAY

LATE_ROWS = 3 * DAY
CLOCK_MARGIN = 20  # seconds by which this clock may run ahead and still see no unfinished bar
SAVE_EVERY_SECONDS = 5.0


def fill_from_rest(state: FetchState, feed: Feed, source: str) -> None:
    """Rows are saved as they come, and on any failure, so that the next fetch resumes."""
    channel = f"{source}: {feed.table}"
    final = state.now + 1 - (CLOCK_MARGIN if feed.table == "premiums" else 0)
    tables: list[pl.DataFrame] = []
    spans: list[Span] = []

    def save() -> None:
        batch, known = tables.copy(), spans.copy()
        del tables[:], spans[:]
        if batch:
            state.take(_as_contract(state, feed, pl.concat(batch), source))
        state.settle(channel, known, LATE_ROWS)

    saved = time.monotonic()
    try:
        for start, end in reversed(gather(state.lacking(feed.table, channel), feed)):
            for page, span in pages(feed, state.symbol, (start, min(end, final))):
                tables += [] if page is None else [page]
                spans.append(span)
                if time.monotonic() - saved > SAVE_EVERY_SECONDS:
                    save()
                    saved = time.monotonic()
    finally:
        save()


def _as_contract(state: FetchState, feed: Feed, rows: pl.DataFrame, source: str) -> Contract:
    venue, symbol = state.venue, state.symbol
    rows = rows.with_columns(source=pl.lit(source))
    if feed.table == "premiums":
        bars = rows.filter(pl.col("premium").is_finite()).sort("stamp").unique("time", keep="last")
        bars = bars.with_columns(stamp=pl.col("time") * 1000, width=feed.step)
        return Contract.of(venue, symbol, premiums=bars)
    rates = rows.filter(pl.col("rate").is_finite())
    published = published_premiums(venue, symbol, rates) if venue.premium_with_rate else None
    return Contract.of(venue, symbol, rates, published)
