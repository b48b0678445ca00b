"""Copies of users' venue files, so that the store can be listed without them."""

from pathlib import Path

import msgspec

from funding_bt.config import convert
from funding_bt.market.store.folder import Store
from funding_bt.mechanism.venue import Venue, venue_by_name


def remember(store: Store, venue: Venue) -> None:
    """Keep a copy of a venue that is not built in."""
    if not venue.built_in and recall(store, venue.name) != venue:
        with store.writing(venue.name) as writer:
            writer.json(_path(store, venue.name), msgspec.to_builtins(venue))


def recall(store: Store, name: str) -> Venue:
    """Return the venue of stored rows: a built-in one, or a user's as it was last imported."""
    keys = store.read_json(_path(store, name))
    return convert(keys, Venue, str(_path(store, name))) if keys else venue_by_name(name)


def _path(store: Store, name: str) -> Path:
    return store.root / "venues" / f"{name}.json"
