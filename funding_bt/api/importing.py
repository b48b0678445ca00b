"""`import_data`: from your own files and frames into the store."""

from collections.abc import Mapping
from typing import Any

from funding_bt.api.boundary import public
from funding_bt.api.transfer import Transfer
from funding_bt.arguments import Names, PathLike, as_list
from funding_bt.data.importing import import_into
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.mechanism.venue import named_venues
from funding_bt.readers.reading import ReadOptions


@public
def import_data(
    data: Any,
    venue: Names,
    *,
    symbols: Names | None = None,
    covariates: Mapping[str, Any] | None = None,
    timezone: str | None = None,
    unit: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    on_conflict: str = "keep",
    store: PathLike | None = None,
) -> Transfer:
    """Add your own rates, premiums and covariates to the store.

    They are read just as `backtest` reads its `data`. Everything is checked before anything is
    written, so an `InputError` stores nothing.

    Parameters
    ----------
    data
        Files, folders, or polars or pandas frames of settled rates and premium bars. It may be None
        if `covariates` is given.
    venue
        The venue that the data is from, or several.
    symbols
        Import only these contracts. A single one also names the contract of a table that does not.
    covariates
        Paths or frames for each name, such as `{"oi": "open-interest.csv"}`.
    timezone
        The zone of times that state none, such as `UTC+8` or `Europe/Istanbul`. The default is UTC.
    unit
        `fraction`, `percent` or `bp`, for rates that state none. The default is `fraction`.
    columns
        The column for a role, such as `{"time": "When", "rate": "Paid"}`.
    encoding
        The encoding of text files, such as `gbk`. The default is UTF-8.
    on_conflict
        `keep` or `replace` a stored value that the data disagrees with. Either way it is reported.
    store
        The store's folder. The default is `store_path()`.

    Returns
    -------
    Transfer
        The rows that were new, already held and in conflict, and how each table was read.

    Examples
    --------
    >>> times = ["2026-03-01 00:00", "2026-03-01 08:00", "2026-03-01 16:00"]
    >>> rates = pl.DataFrame({"time": times, "symbol": "btc", "rate": [1e-4, 8e-5, -2e-5]})
    >>> transfer = funding_bt.import_data(rates, "binance", store="my-store")
    >>> transfer.table.select("symbol", "new_settlements").row(0)
    ('BTCUSDT', 3)
    """
    venues, chosen = named_venues(venue), tuple(as_list(symbols))
    options = ReadOptions(venues, chosen, timezone, unit, columns or {}, encoding)
    result = import_into(Store(store_path(store)), data, covariates or {}, options, on_conflict)
    return Transfer(**vars(result))
