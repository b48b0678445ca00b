"""One venue's part in a fetch: its clients, its contracts, and filling each of them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Event

from funding_bt.adapters.remote.adapter import Adapter
from funding_bt.adapters.remote.archive import fill_from_archive
from funding_bt.adapters.remote.client import Budget, Client, Refused
from funding_bt.adapters.remote.rest import fill_from_rest
from funding_bt.adapters.remote.state import FetchState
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
class FetchRequest:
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
    order: FetchRequest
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
        form, (known, current) = self.venue.symbols, self._listings()
        if self.order.symbols is None:
            return [each for each in known.values() if self._lifetime(each)]
        chosen = {}
        for text in self.order.symbols:
            matches = form.match(text, known)
            if len(matches) > 1:
                matches = [symbol for symbol in matches if symbol.endswith(form.quote)] or matches
            if len(matches) == 1:
                chosen[matches[0]] = known[matches[0]]
            elif not current:  # the history may be there although the list is not
                chosen[form.native(text)] = Listing(form.native(text))
            else:
                error = unknown("symbol", text, matches or known, f" on {self.venue.name}")
                self.strangers.append(str(error))
        return list(chosen.values())

    def fill(self, listing: Listing) -> FetchState:
        """Fetch what the store lacks of one contract. A feed that fails does not stop the next."""
        order, name = self.order, self.venue.name
        span = self._lifetime(listing) or (0, 0)
        state = FetchState(order.store, self.venue, listing.symbol, span, order.now)
        steps: list[Callable[[], None]] = []
        if self.archive:
            source = f"{name} archive{self._via}"
            steps += (
                partial(fill_from_archive, state, archive_spec, self.archive, source)
                for archive_spec in self.kind.archives
            )
        source = f"{name} rest{self._via}"
        steps += (partial(fill_from_rest, state, feed, source) for feed in self.adapter.feeds())
        for step in steps:
            state.complete &= self._succeeds(step, f"{name} {listing.symbol}")
        return state

    def _listings(self) -> tuple[dict[str, Listing], bool]:
        """The venue's contracts, from a recent snapshot if that will do, and whether up to date."""
        order, name, form = self.order, self.venue.name, self.venue.symbols
        known = {each: past[-1][1] for each, past in snapshots.history(order.store, name).items()}
        recent = 0 <= order.now - snapshots.last_checked(order.store, name) < SNAPSHOT_LIFE
        if order.symbols is None:
            known = {}
        elif recent and all(form.match(text, known) for text in order.symbols):
            return known, True

        def refresh() -> None:
            wanted = order.symbols and list(map(form.native, order.symbols))
            if today := self.adapter.contracts(wanted):
                snapshots.add_snapshot(order.store, name, today, order.now)
                known.update((each.symbol, each) for each in today)

        return known, self._succeeds(refresh, name)

    def _lifetime(self, listing: Listing) -> Span | None:
        """The part of the order's span before any delisting, after which rows are not real."""
        start, end = self.order.span
        if listing.delisted is not None and not listing.live:
            end = min(end, listing.delisted + 1)
        return (start, end) if start < end and (listing.listed or 0) < end + DAY else None

    def _succeeds(self, step: Callable[[], None], subject: str) -> bool:
        try:
            step()
        except Refused as error:
            failure = f"{self.venue.name}: {error}"
        except (FetchError, InputError) as error:
            failure = f"{subject}: {error}"
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            failure = f"{subject}: a reply is not in the venue's known form ({error!r})"
        else:
            return True
        if (sentence := failure.rstrip(".") + ".") not in self.failures:
            self.failures.append(sentence)
        return False
