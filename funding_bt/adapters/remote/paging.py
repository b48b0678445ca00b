"""Walking a feed over a span of grid times, whatever its order, page size and depth."""

from collections.abc import Iterator

import polars as pl

from funding_bt.adapters.remote.adapter import Feed
from funding_bt.adapters.remote.client import TooOld
from funding_bt.errors import FetchError
from funding_bt.market.spans import Span

Page = tuple[pl.DataFrame | None, Span]


def pages(feed: Feed, symbol: str, span: Span) -> Iterator[Page]:
    """Rows with their grid `time`, each time with the span that is now known in full.

    A short page proves nothing, as servers cap pages below the limit asked for. Only an empty
    one, or no room for another row, ends a window. A span that the venue calls too old comes with
    no rows. The newest go first, so that its limit is met last.
    """
    step = feed.step
    start, end = (-(-edge // step) * step for edge in span)
    length = feed.longest or max(end - start, step)
    windows = [(max(start, edge - length), edge) for edge in range(end, start, -length)][::-1]
    while windows:
        low, high = windows.pop()
        try:
            page = _page(feed, symbol, low, high)
        except TooOld:
            yield None, (start, low + step)
            windows = [(max(a, low + step), b) for a, b in windows if b > low + step]
            if high - low > step:
                middle = low + step + (high - low - step) // (2 * step) * step
                windows += [
                    half for half in ((low + step, middle), (middle, high)) if half[0] < half[1]
                ]
            continue
        if page.is_empty():
            yield None, (low, high)
            continue
        first = low if feed.keeps == "oldest" else page["time"][0]
        after = high if feed.keeps == "newest" else page["time"][-1] + step
        yield page, (first, after)
        windows += [rest for rest in ((low, first), (after, high)) if rest[0] < rest[1]]


def _page(feed: Feed, symbol: str, low: int, high: int) -> pl.DataFrame:
    page = feed.page(symbol, 1000 * low - feed.lead_ms, 1000 * high - feed.lead_ms - 1)
    time = (pl.col("stamp") + feed.lead_ms) // (1000 * feed.step) * feed.step
    page = page.with_columns(time=time).sort("stamp")
    inside = page.filter(pl.col("time").is_between(low, high, closed="left"))
    # One neighbour may come of the server rounding a bound. More means that it ignores them.
    if inside.is_empty() and (
        page["time"].n_unique() > 1 or not page["time"].is_between(low - feed.step, high).all()
    ):
        raise FetchError("the server ignores the times asked for, so the history is incomplete")
    return inside


def gather(spans: list[Span], feed: Feed) -> list[Span]:
    """Join the spans that fit on one page together, to save requests."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and end - joined[-1][0] <= feed.page_rows * feed.step:
            joined[-1] = (joined[-1][0], end)
        else:
            joined.append((start, end))
    return joined
