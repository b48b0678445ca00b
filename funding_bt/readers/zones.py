"""Finding the time zone of rates that state none, from the schedule and from other rows."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from funding_bt.arrays import Floats, Ints
from funding_bt.errors import InputError
from funding_bt.market.series import History
from funding_bt.market.stamps import same_within
from funding_bt.market.tables import EARLY_MS, Contract
from funding_bt.market.validate import listing_periods
from funding_bt.mechanism.venue import Venue
from funding_bt.readers.table import Batch
from funding_bt.times import HOUR, format_time

# Hours east of UTC.
_ZONES = range(-12, 15)
_MOST_SHARE_OFF_SCHEDULE = 0.2
_FEWEST_DISTINCT_RATES = 3
_LEAST_SHARE_AGREEING = 0.95
_FEWEST_REBUILT, _LEAST_T_STATISTIC = 20, 4.0

_DISPLAY_NAME = re.compile(r"\S+ +(CM )?(Perpetual|[^\x00-\x7f]+)\s*|\S+永[续續]\w*\s*")


def is_web_export(batch: Batch) -> bool:
    """Return whether a table was saved from a venue's web page, which uses the browser's zone.

    Such a table names its contract as the page does, as in `BTCUSDT Perpetual`.
    """
    if batch.raw.name.lower().startswith("funding rate history"):
        return True
    if "symbol" not in batch.columns:
        return False
    symbols = batch.cells("symbol").values
    return symbols.name in ("Contracts", "合约") or bool(_DISPLAY_NAME.fullmatch(str(symbols[0])))


def check_schedule(stamp: Ints, venue: Venue, source: str) -> None:
    """Refuse local times that are off the venue's schedule, as they are in another zone."""
    hours = np.unique((stamp + EARLY_MS) // (1000 * HOUR))
    if (off := _first_off_schedule(hours, venue)) is not None:
        hour, interval = off
        raise InputError(
            f"{source}: a settlement at {format_time(hour * HOUR)} is off the {interval}-hour UTC "
            "schedule, so the times are in another zone. Say which zone with --timezone, as in "
            "`--timezone UTC+3` or `--timezone Europe/Istanbul`."
        )


def _first_off_schedule(hour: Ints, venue: Venue) -> tuple[int, int] | None:
    """Return the hour and interval of the first settlement off the schedule, if many are."""
    spacing = np.diff(hour)
    regular = (spacing[:, None] == venue.intervals).any(axis=1)
    off = regular & ((hour[1:] - venue.offset_hours) % spacing != 0)
    if off.sum() <= max(1, _MOST_SHARE_OFF_SCHEDULE * len(spacing)):
        return None
    return int(hour[off.argmax() + 1]), int(spacing[off.argmax()])


def moved_back(contract: Contract, hours: int) -> Contract:
    """Return a contract whose settlements, stamped `hours` east of UTC, are stamped in UTC."""
    stamp = pl.col("stamp") - pl.duration(hours=hours, time_unit="ms")
    return replace(contract, settlements=contract.settlements.with_columns(stamp))


def hours_ahead(rates: History, known: History) -> int | None:
    """Return how many hours later `rates` has the same settlements as `known`.

    Returns None unless exactly one shift makes them agree. A flat run agrees at any shift, so it
    proves nothing.
    """

    def agrees(hours: int) -> bool:
        time = rates.time - hours * HOUR
        at = np.searchsorted(known.time, time).clip(max=len(known.time) - 1)
        shared = known.time[at] == time
        same = shared & (np.abs(known.rate[at] - rates.rate) <= same_within(rates.venue))
        if same.sum() < max(_FEWEST_DISTINCT_RATES, _LEAST_SHARE_AGREEING * shared.sum()):
            return False
        return len(np.unique(rates.rate[same])) >= _FEWEST_DISTINCT_RATES

    if not len(known.time):
        return None
    if agrees(0):
        return 0
    fitting = list(filter(agrees, _ZONES))
    return fitting[0] if len(fitting) == 1 else None


def find_zone(rates: History, known: History) -> tuple[int, str] | None:
    """Return how many hours east of UTC `rates` are stamped and what shows it, if `known` does."""
    if (hours := hours_ahead(rates, known)) is not None:
        return hours, "other rates"
    hour = rates.time // HOUR
    possible = [zone for zone in _ZONES if not _first_off_schedule(hour - zone, rates.venue)]
    if not (known.bars and possible):
        return None
    errors = np.array([_rebuild_errors(replace(rates, bars=known.bars), zone) for zone in possible])
    errors = errors[:, ~np.isnan(errors).any(axis=0)]
    if errors.shape[1] < _FEWEST_REBUILT:
        return None
    best = int(errors.mean(axis=1).argmin())
    worse = np.delete(errors, best, axis=0) - errors[best]  # for a paired t-test
    margin = _LEAST_T_STATISTIC * worse.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    return (possible[best], "premiums") if (worse.mean(axis=1) > margin).all() else None


def _rebuild_errors(history: History, hours: int) -> Floats:
    """Return how far the premiums miss each rate if it is stamped `hours` east of UTC, or NaN."""
    moved = replace(history, time=history.time - hours * HOUR)
    errors = np.full(len(moved.time), np.nan)
    for series in listing_periods(moved, []):
        if series.bars:
            errors[np.searchsorted(moved.time, series.time)] = np.abs(series.rebuild_errors())
    return errors
