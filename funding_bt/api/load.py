"""`load`: validated rates, premiums or a covariate, as a frame."""

from typing import Any

import polars as pl

from funding_bt.api.boundary import public
from funding_bt.arguments import Names, When, period
from funding_bt.data.frames import as_frame
from funding_bt.data.loading import load_series
from funding_bt.engine.request import resolve_request
from funding_bt.errors import FetchError


@public
def load(
    venue: Names,
    table: str = "rates",
    *,
    symbols: Names | None = None,
    start: When | None = None,
    end: When | None = None,
    **source: Any,
) -> pl.DataFrame:
    """Return the data that a backtest would use, after the same reading and validation.

    Parameters
    ----------
    venue, symbols
        As for `backtest`.
    table
        `rates`, `premiums`, or the name of a covariate.
    start, end
        Keep the rows at or after `start` and before `end`, in UTC.
    **source
        The arguments of `backtest` that choose the data, such as `store`, `fetch` or `data`.

    Returns
    -------
    polars.DataFrame
        `venue`, `symbol` and `simulated`, and for rates: `time`, `rate` (a fraction, as paid),
        `hours` (its interval), `annualised` and `follows` (false after a gap). For premiums:
        `close_time`, `premium` and `width_seconds`. For a covariate: `time`, at which the value
        became known, and `value`.

    Raises
    ------
    FetchError
        If `fetch` was asked for and any part of it failed.

    Examples
    --------
    >>> rates = funding_bt.load("gate", sample=True, symbols="btc", start="2026-10-01")
    >>> rates.select("symbol", "hours").row(0), len(rates)
    (('SIM-BTC', 8), 93)
    """
    options = {"venue": venue, "symbols": symbols, "start": start, "end": end}
    request = resolve_request(options | source)
    series, failures = load_series(request.data, request.threads())
    if failures:
        raise FetchError("\n".join(failures))
    return as_frame(series, table, *period(request.settings.start, request.settings.end))
