"""One contract's place in the store during a fetch: what it lacks, and taking in what comes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from funding_bt.market.intervals import find_intervals
from funding_bt.market.spans import Span, covered, without
from funding_bt.market.stamps import align_premiums, align_settlements
from funding_bt.market.store import ledger, rows
from funding_bt.market.store.folder import Store
from funding_bt.market.tables import Contract
from funding_bt.mechanism.terms import DatedRules
from funding_bt.mechanism.venue import Venue
from funding_bt.times import HOUR


@dataclass
class FetchState:
    """`span` is the grid times wanted. `merged` and `notes` gather what happened."""

    store: Store
    venue: Venue
    symbol: str
    span: Span
    now: int
    merged: defaultdict[str, rows.Merged] = field(default_factory=lambda: defaultdict(rows.Merged))
    notes: list[str] = field(default_factory=list)
    complete: bool = True

    def lacking(self, table: str, channel: str | None = None) -> list[Span]:
        """The times that `table` lacks, less those that `channel` is known not to have."""
        asked = ledger.asked(self.store, self.venue.name, self.symbol, channel) if channel else []
        return without(self.span, [*self._held(table), *asked])

    def take(self, contract: Contract) -> None:
        for table, merged in rows.merge(self.store, contract, self.notes).items():
            self.merged[table] += merged

    def settle(self, channel: str, spans: Iterable[Span], patience: int) -> None:
        """Record `spans` as asked for, but for the last `patience` seconds: rows can come late."""
        final = ((start, min(end, self.now - patience)) for start, end in spans)
        ledger.note_asked(self.store, self.venue.name, self.symbol, channel, final)

    def _held(self, table: str) -> list[Span]:
        venue = self.venue
        with_bars = table == "premiums" or venue.premium_with_rate
        contract = rows.load(self.store, venue, self.symbol, premiums=with_bars)
        bars = [
            span
            for width, _, close in align_premiums(contract, [])
            if width == venue.bar_seconds or venue.premium_with_rate
            for span in covered(close - width + 1, close + 1)
        ]
        if table == "premiums":
            return _rounded_up(bars, venue.bar_seconds)
        settled, time = align_settlements(contract, [])
        declared = settled["hours"].to_numpy(writable=True)
        _, follows = find_intervals(DatedRules(venue, self.symbol, time), declared)
        rates = covered(np.where(follows, np.roll(time, 1), time), time + HOUR)
        if not venue.premium_with_rate:
            return rates
        # Rates imported without their premiums must be fetched again.
        holes = [*without(self.span, rates), *without(self.span, _rounded_up(bars, HOUR))]
        return without(self.span, holes)


def _rounded_up(spans: list[Span], step: int) -> list[Span]:
    return [(start, -(-end // step) * step) for start, end in spans]
