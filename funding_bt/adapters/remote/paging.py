"""Walking a feed over a span of grid times, whatever its order, page size and depth."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import polars as pl

from funding_bt.adapters.remote.adapter import Feed
from funding_bt.adapters.remote.client import TooOld
from funding_bt.errors import FetchError
from funding_bt.market.spans import Span


class Page(NamedTuple):
    """The rows of `span`, with their grid `time`. They are None if the venue calls it too old.

    `breaks_off` marks an empty page that came, twice, straight after one with rows.
    """

    span: Span
    rows: pl.DataFrame | None
    breaks_off: bool = False


def pages(
    feed: Feed, symbol: str, span: Span, expects_rows: Callable[[Span], bool]
) -> Iterator[Page]:
    """Yield pages until they cover `span`.

    A short page proves nothing, as servers cap pages below the limit asked for. Only an empty
    one, or no room for another row, ends a window. The newest windows go first, so that the
    venue's history limit is met last. If rows break off in a window for which `expects_rows` is
    true, it is asked for a second time.
    """
    step = feed.step
    start, end = (-(-edge // step) * step for edge in span)
    length = feed.longest or max(end - start, step)
    windows = [(max(start, edge - length), edge) for edge in range(end, start, -length)][::-1]
    had_rows = False
    while windows:
        low, high = windows.pop()
        rows_due = had_rows and expects_rows((low, high))
        try:
            rows = _request(feed, symbol, low, high)
            if rows.is_empty() and rows_due:
                rows = _request(feed, symbol, low, high)
        except TooOld:
            yield Page((start, low + step), None)
            windows = [(max(a, low + step), b) for a, b in windows if b > low + step]
            if high - low > step:  # bisect, to find where the history starts
                middle = low + step + (high - low - step) // (2 * step) * step
                windows += [
                    half for half in ((low + step, middle), (middle, high)) if half[0] < half[1]
                ]
            continue
        if rows.is_empty():
            had_rows &= not rows_due
            yield Page((low, high), rows, breaks_off=rows_due)
            continue
        had_rows = True
        first = low if feed.keeps == "oldest" else rows["time"][0]
        after = high if feed.keeps == "newest" else rows["time"][-1] + step
        yield Page((first, after), rows)
        windows += [rest for rest in ((low, first), (after, high)) if rest[0] < rest[1]]


def _request(feed: Feed, symbol: str, low: int, high: int) -> pl.DataFrame:
    rows = feed.page(symbol, 1000 * low - feed.lead_ms, 1000 * high - feed.lead_ms - 1)
    time = (pl.col("stamp") + feed.lead_ms) // (1000 * feed.step) * feed.step
    rows = rows.with_columns(time=time).sort("stamp")
    inside = rows.filter(pl.col("time").is_between(low, high, closed="left"))
    # One neighbour may come of the server rounding a bound. More means that it ignores them.
    if inside.is_empty() and (
        rows["time"].n_unique() > 1 or not rows["time"].is_between(low - feed.step, high).all()
    ):
        raise FetchError("the server ignores the times asked for, so the history is incomplete")
    return inside


def join_nearby(spans: list[Span], feed: Feed) -> list[Span]:
    """Join the spans that fit on one page together, to save requests."""
    joined: list[Span] = []
    for start, end in spans:
        if joined and end - joined[-1][0] <= feed.page_rows * feed.step:
            joined[-1] = (joined[-1][0], end)
        else:
            joined.append((start, end))
    return joined
