"""One venue's part in a fetch: its clients, its contracts, and filling each of them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from funding_bt.adapters.remote.adapter import Adapter
from funding_bt.adapters.remote.archive import fill_from_archive
from funding_bt.adapters.remote.client import Budget, Client, Refused
from funding_bt.adapters.remote.holdings import Holdings
from funding_bt.adapters.remote.rest import fill_from_rest
from funding_bt.errors import FetchError, InputError, unknown
from funding_bt.market.spans import Span
from funding_bt.market.store import snapshots
from funding_bt.market.store.folder import Store
from funding_bt.market.store.snapshots import Listing
from funding_bt.mechanism.venue import Venue
from funding_bt.times import DAY, HOUR

SNAPSHOT_LIFE = 6 * HOUR
_ARCHIVE_BUDGET = (50, 1)


@dataclass(frozen=True)
class Order:
    """What to fetch. `symbols` is None for every contract."""

    store: Store
    symbols: Sequence[str] | None
    span: Span
    now: int
    archive: bool = False
    base_url: str | None = None


@dataclass
class Download:
    """`failures` gathers what went wrong, once each. `strangers` are unknown symbols."""

    venue: Venue
    kind: type[Adapter]
    order: Order
    stop: Event
    failures: list[str] = field(default_factory=list)
    strangers: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        name, endpoints = self.venue.name, self.venue.endpoints
        redirect = self.order.base_url or os.environ.get(f"FUNDING_BT_{name.upper()}_URL")
        budget = Budget(endpoints.budget, endpoints.budget_seconds)
        self.adapter = self.kind(Client(redirect or endpoints.rest, budget, self.stop))
        self.archive = None
        if self.order.archive and endpoints.archive:
            self.archive = Client(
                redirect or endpoints.archive, Budget(*_ARCHIVE_BUDGET), self.stop
            )
        # Rows from a stand-in for the venue must say so.
        self._via = f" (via {self.adapter.client.host})" if redirect else ""

    def close(self) -> None:
        for client in filter(None, (self.adapter.client, self.archive)):
            client.close()

    def contracts(self) -> list[Listing]:
        """The contracts to fetch. Names are checked first, as venues answer a typo obscurely."""
        store, name, asked = self.order.store, self.venue.name, self.order.symbols
        form = self.venue.symbols
        known = {symbol: past[-1][1] for symbol, past in snapshots.history(store, name).items()}
        age = self.order.now - snapshots.last_checked(store, name)
        listed = True
        if (
            asked is None
            or not 0 <= age < SNAPSHOT_LIFE
            or not all(form.match(s, known) for s in asked)
        ):
            listed = False
            with self._recording(name):
                today = self.adapter.contracts(asked and [form.native(text) for text in asked])
                if today:
                    snapshots.add_snapshot(store, name, today, self.order.now)
                known = ({} if asked is None else known) | {each.symbol: each for each in today}
                listed = True
        if asked is None:
            return [each for each in known.values() if listed and self._lifetime(each)]
        chosen = {}
        for text in asked:
            matches = form.match(text, known)
            if len(matches) > 1:
                matches = [symbol for symbol in matches if symbol.endswith(form.quote)] or matches
            if len(matches) == 1:
                chosen[matches[0]] = known[matches[0]]
            elif not listed:
                chosen[form.native(text)] = Listing(form.native(text))
            else:
                self.strangers.append(str(unknown("symbol", text, matches or known, f" on {name}")))
        return list(chosen.values())

    def fill(self, listing: Listing) -> Holdings:
        """Fetch what the store lacks of one contract. A feed that fails does not stop the next."""
        order, name = self.order, self.venue.name
        span = self._lifetime(listing) or (0, 0)
        holdings = Holdings(order.store, self.venue, listing.symbol, span, order.now)
        steps: list[Callable[[], None]] = []
        if self.archive:
            source = f"{name} archive{self._via}"
            steps += (
                partial(fill_from_archive, holdings, shelf, self.archive, source)
                for shelf in self.kind.shelves
            )
        source = f"{name} rest{self._via}"
        steps += (partial(fill_from_rest, holdings, feed, source) for feed in self.adapter.feeds())
        for step in steps:
            with self._recording(f"{name} {listing.symbol}"):
                step()
                continue
            holdings.complete = False
        return holdings

    def _lifetime(self, listing: Listing) -> Span | None:
        """The part of the order's span before any delisting, after which rows are not real."""
        start, end = self.order.span
        if listing.delisted is not None and not listing.live:
            end = min(end, listing.delisted + 1)
        return (start, end) if start < end and (listing.listed or 0) < end + DAY else None

    @contextmanager
    def _recording(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            self._fail(f"{self.venue.name}: {error}")
        except (FetchError, InputError) as error:
            self._fail(f"{subject}: {error}")
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            self._fail(f"{subject}: a reply is not in the venue's known form ({error!r})")

    def _fail(self, message: str) -> None:
        if (sentence := message.rstrip(".") + ".") not in self.failures:
            self.failures.append(sentence)
