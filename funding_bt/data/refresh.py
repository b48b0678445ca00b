"""The fetch that comes before a backtest."""

import logging
from collections.abc import Sequence

from funding_bt import times
from funding_bt.arguments import period
from funding_bt.data.contracts import stored
from funding_bt.data.fetching import DEFAULT_DAYS, fetch
from funding_bt.data.loading import stale_message
from funding_bt.engine.contracts import LoadedContract
from funding_bt.engine.runner import Progress
from funding_bt.engine.settings import Settings
from funding_bt.errors import FetchError
from funding_bt.market.store.folder import Store
from funding_bt.market.store.location import store_path
from funding_bt.notes import announce
from funding_bt.times import DAY, iso_time


class Refresh:
    """Fetches the run's period and its warm-up. If that fails, stored data still runs."""

    def __init__(self, settings: Settings, window: int, progress: Progress | None) -> None:
        self._now = times.now()
        first, stop = period(settings.start, settings.end)
        if settings.start:
            first -= window + DAY
        else:
            first = min(stop, self._now) - max(DEFAULT_DAYS * DAY, 2 * window)
        self._meant_current = stop > self._now
        try:
            transfer = fetch(
                settings.venue,
                symbols=settings.symbols,
                all_symbols=settings.all_symbols,
                start=iso_time(max(first, 0) // DAY * DAY),
                end=settings.end,
                archive=settings.archive,
                base_url=settings.base_url,
                store=settings.store,
            )
        except FetchError as error:
            if not stored(Store(store_path(settings.store)), settings.venues()):
                raise
            self.notes, self.failures, self._fetched = [], str(error).splitlines(), None
            announce(self.failures, logging.ERROR)
        else:
            self.notes, self.failures = transfer.notes, transfer.failures
            self._fetched = set(transfer.table.filter("live").select("venue", "symbol").rows())

    def stale(self, contracts: Sequence[LoadedContract]) -> list[str]:
        """The live contracts that were fetched and are still over two intervals old."""
        return [
            stale_message(each.venue, each.symbol, each.last)
            for each in contracts
            if self._meant_current
            and (self._fetched is None or (each.venue, each.symbol) in self._fetched)
            and self._now > each.stale_after
        ]
