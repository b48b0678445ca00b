"""Finding from its prices when a contract was delisted, where the venue's list cannot be had.

A dead Binance contract pays the interest rate, and so does many a live one. The dead one's hourly
candles repeat its last trade, or stop.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from funding_bt.adapters.remote.delisting import is_flat, moves
from funding_bt.adapters.remote.state import FetchState
from funding_bt.market.series import Covariate, History
from funding_bt.market.spans import Span, without
from funding_bt.market.store import ledger, snapshots
from funding_bt.market.store.snapshots import Listing, Snapshot
from funding_bt.times import DAY, HOUR

SHORTEST_HALT = 2 * DAY

_CHANNEL = "flat rates checked against prices"
_NO_PRICES = Covariate(np.empty(0, np.int64), np.empty(0))


def record_halts(state: FetchState, since: int, fill_prices: Callable[[FetchState], None]) -> None:
    """Store a delisting for each spell after `since` in which flat rates came without trading."""
    store, venue, symbol = state.store, state.venue.name, state.symbol
    checked = ledger.asked(store, venue, symbol, _CHANNEL)
    spells = [
        (start, end)
        for start, end in _flat_spells(state.read(rates_only=True).between(since, state.now))
        if start < state.span[1] and end > state.span[0] and without((start, end), checked)
    ]
    if not spells:
        return
    with state.side_fetch((spells[0][0], spells[-1][1] + 1)) as side:
        side.idle = without(side.span, ((start, end + 1) for start, end in spells))
        fill_prices(side)
        if not side.complete:
            return
        prices = side.read().covariates.get("price", _NO_PRICES)

    held, before = state.read(), snapshots.history(store, venue).get(symbol, [])
    recorded = [each for each in before if each[1].inferred]
    inferred = [each for each in recorded if not any(_is_of(spell, each) for spell in spells)]
    for spell in spells:
        inferred += _halts(held, prices, spell)
    if set(inferred) != set(recorded):
        # Inferred dates are stored beside a description of the contract, however empty.
        snapshots.replace_inferred(
            store, venue, symbol, inferred + ([] if before else state.snapshots)
        )
        state.snapshots = snapshots.history(store, venue)[symbol]
    ledger.record(
        store, venue, symbol, _CHANNEL, state.now, known=spells, empty=[], final_before=state.now
    )


def _is_of(spell: Span, snapshot: Snapshot) -> bool:
    """Return whether a date came from a spell. Its end may also be the start of the next one."""
    (start, end), (at, listing) = spell, snapshot
    return start < at <= end if listing.live else start <= at < end


def _flat_spells(held: History) -> Iterator[Span]:
    """Yield each long run of flat rates, from the settlement before it to the one after it."""
    time = held.time
    edges = np.flatnonzero(np.diff(is_flat(held.rate), prepend=False, append=False))
    for first, stop in edges.reshape(-1, 2):
        if time[stop - 1] - time[first] >= SHORTEST_HALT:
            start = time[first - 1] if first else time[0] - 1
            yield int(start), int(time[min(stop, len(time) - 1)])


def _halts(held: History, prices: Covariate, spell: Span) -> Iterator[Snapshot]:
    """Yield a delisting, and any relisting, for each part of a flat spell with no sign of trade."""
    held, prices = held.between(spell[0] - 1, spell[1]), prices.between(spell[0] - 1, spell[1])
    symbol, signs = held.symbol, [held.time[~is_flat(held.rate)], moves(*prices)]
    for bars in held.bars:
        # A dead contract's premium may move, so it counts only in hours that have no candle.
        moved = moves(bars.close, bars.premium)
        signs.append(moved[~np.isin(-(-moved // HOUR) * HOUR, prices.known_at)])
    first_bar = min([*prices.known_at[:1], *(bars.close[0] for bars in held.bars)], default=None)
    times = [spell[0], *np.unique(np.concatenate(signs)).tolist(), spell[1] + 1]
    for last, back in pairwise(times):
        if back - last > SHORTEST_HALT:
            idle = held.time[(held.time > last) & (held.time < back)]
            # Before its first bar, the archive says nothing about a contract.
            if len(idle) and idle[-1] - max(idle[0], first_bar or idle[-1]) >= SHORTEST_HALT:
                yield last, Listing(symbol, live=False, delisted=last, inferred=True)
                if back <= spell[1]:
                    yield back, Listing(symbol, listed=back, inferred=True)
