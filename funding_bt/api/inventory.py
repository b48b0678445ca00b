"""Listing what the store holds, and taking rows out of it."""

import polars as pl

from funding_bt.api.boundary import public
from funding_bt.arguments import Names, PathLike, When, period
from funding_bt.data.inventory import Inventory
from funding_bt.errors import InputError


@public
def list_data(
    venue: Names | None = None, *, symbols: Names | None = None, store: PathLike | None = None
) -> pl.DataFrame:
    """Describe each stored contract. One that was delisted and listed again has a row a period.

    Parameters
    ----------
    venue
        One venue or several, by name or as the path of a venue file. The default is all.
    symbols
        Contracts, in any usual spelling. The default is all.
    store
        The store's folder. The default is that of `store_path()`.

    Returns
    -------
    polars.DataFrame
        `venue`, `symbol`, the `first` and `last` settlement in UTC, the number of `settlements`,
        their `intervals`, the number of `gaps` and of settlements `missing` in them, the widths of
        the premium `bars`, the share of the span that they cover (`premium_cover`), `age_hours`,
        `status` (`current`, `stale`, `ended`, `no rates` or `simulated`) and `covariates`.

    Examples
    --------
    >>> times = ["2026-07-01 00:00", "2026-07-01 08:00", "2026-07-01 16:00"]
    >>> rates = pl.DataFrame({"time": times, "symbol": "BTC", "rate": 0.0001})
    >>> _ = funding_bt.import_data(rates, "binance", store="listed")
    >>> funding_bt.list_data(store="listed").select("symbol", "settlements", "intervals").rows()
    [('BTCUSDT', 3, '8h')]
    """
    return Inventory(venue, symbols, store).summary()


@public
def list_gaps(
    venue: Names | None = None, *, symbols: Names | None = None, store: PathLike | None = None
) -> pl.DataFrame:
    """List every hole in the stored settlements and premium bars, the longest first.

    Parameters
    ----------
    venue, symbols, store
        As for `list_data`.

    Returns
    -------
    polars.DataFrame
        `venue`, `symbol`, the `table` that has the hole, the times in UTC of the rows on either
        side (`after` and `before`), the number of rows `missing`, and the `missing_hours` that
        they would cover.

    Examples
    --------
    >>> times = ["2026-07-01 00:00", "2026-07-01 08:00", "2026-07-02 08:00"]
    >>> rates = pl.DataFrame({"time": times, "symbol": "BTC", "rate": 0.0001})
    >>> _ = funding_bt.import_data(rates, "binance", store="holed")
    >>> funding_bt.list_gaps(store="holed").select("after", "missing").rows()
    [('2026-07-01T08:00:00Z', 2)]
    """
    return Inventory(venue, symbols, store).gaps()


@public
def list_sources(
    venue: Names | None = None, *, symbols: Names | None = None, store: PathLike | None = None
) -> pl.DataFrame:
    """Count the stored rows of each contract by the file, archive or API that they came from.

    Parameters
    ----------
    venue, symbols, store
        As for `list_data`.

    Returns
    -------
    polars.DataFrame
        `venue`, `symbol`, `source` and the number of `rows`.

    Examples
    --------
    >>> pl.DataFrame({"time": ["2026-07-01 08:00"], "rate": 0.0001}).write_csv("BTCUSDT.csv")
    >>> _ = funding_bt.import_data("BTCUSDT.csv", "binance", store="sourced")
    >>> funding_bt.list_sources(store="sourced")["source"].item().endswith("BTCUSDT.csv")
    True
    """
    return Inventory(venue, symbols, store).sources()


@public
def remove_data(
    venue: Names | None = None,
    *,
    symbols: Names | None = None,
    source: PathLike | None = None,
    start: When | None = None,
    end: When | None = None,
    store: PathLike | None = None,
) -> pl.DataFrame:
    """Take the rows that match every argument out of the store.

    They move to its `removed` folder, from which they can be imported again.

    Parameters
    ----------
    venue, symbols, store
        As for `list_data`. Give `venue` and `symbols` together, or else `source`.
    source
        A source as `list_sources` shows it, or a folder or zip that held several. Values that its
        rows had replaced come back.
    start, end
        Remove only rows at or after `start` and before `end`, in UTC.

    Returns
    -------
    polars.DataFrame
        `venue`, `symbol`, and the number of `settlements`, `premiums` and `covariates` removed.

    Examples
    --------
    >>> pl.DataFrame({"time": ["2026-07-01 08:00"], "rate": 0.0001}).write_csv("ETHUSDT.csv")
    >>> _ = funding_bt.import_data("ETHUSDT.csv", "binance", store="undone")
    >>> funding_bt.remove_data(source="ETHUSDT.csv", store="undone").rows()
    [('binance', 'ETHUSDT', 1, 0, 0)]
    """
    if not source and not (venue and symbols):
        raise InputError("Say what to remove: give --source, or --venue with --symbol.")
    return Inventory(venue, symbols, store).remove(source, period(start, end))
