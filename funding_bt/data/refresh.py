"""The fetch that `--fetch` makes before the data is loaded."""

import logging

from funding_bt import times
from funding_bt.arguments import period
from funding_bt.data.contracts import stored
from funding_bt.data.fetching import DEFAULT_DAYS, fetch
from funding_bt.data.request import DataRequest
from funding_bt.errors import FetchError
from funding_bt.market.store.folder import Store
from funding_bt.notes import announce
from funding_bt.times import DAY, iso_time


def refresh(request: DataRequest, store: Store) -> tuple[list[str], list[str]]:
    """Fetch the request's period and its warm-up, and return the notes and the failures.

    Both are already logged. A fetch that delivers nothing raises only if the store is empty too.
    """
    settings = request.settings
    end = settings.end if request.until is None else iso_time(request.until + 1)
    first, stop = period(settings.start, end)
    if settings.start:
        first -= request.warm_up + DAY
    else:
        first = min(stop, times.now()) - max(DEFAULT_DAYS * DAY, 2 * request.warm_up)
    try:
        transfer = fetch(
            settings.venue,
            symbols=settings.symbols,
            all_symbols=settings.all_symbols,
            start=iso_time(max(first, 0) // DAY * DAY),
            end=end,
            archive=settings.archive,
            prices=request.fetch_prices,
            base_url=settings.base_url,
            store=store.root,
        )
    except FetchError as error:
        if not stored(store, settings.venues()):
            raise
        failures = str(error).splitlines()
        announce(failures, logging.ERROR)
        return [], failures
    return transfer.notes, transfer.failures
