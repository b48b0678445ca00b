"""What a venue was already asked for, so that a hole it cannot fill is not asked for again.

The ledger is only a memory aid: losing it costs requests, never rows.
"""

from collections.abc import Iterable
from pathlib import Path

from funding_bt.market.spans import Span, union
from funding_bt.market.store.folder import Store, file_name


def ledger_path(store: Store, name: str) -> Path:
    return store.root / "asked" / f"{name}.json"


def asked(store: Store, venue: str, symbol: str, channel: str) -> list[Span]:
    spans = store.read_json(ledger_path(store, file_name(venue, symbol))).get(channel, [])
    return [(start, end) for start, end in spans]


def note_asked(store: Store, venue: str, symbol: str, channel: str, spans: Iterable[Span]) -> None:
    """Call this only once the rows of `spans` are stored."""
    name = file_name(venue, symbol)
    if new := union(spans):
        with store.writing(name) as writer:
            merged = union([*asked(store, venue, symbol, channel), *new])
            path = ledger_path(store, name)
            writer.json(path, store.read_json(path) | {channel: merged})
