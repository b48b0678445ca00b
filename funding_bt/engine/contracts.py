"""A run's first stage: each contract is read, described and shelved, one task each."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from funding_bt.arrays import Ints
from funding_bt.data.contracts import Loader
from funding_bt.engine.schedule import ForecastSpec, Schedule
from funding_bt.market.series import Series
from funding_bt.mechanism.symbols import asset_of
from funding_bt.mechanism.venue import KERNELS
from funding_bt.parallel import Executor
from funding_bt.scratch import Ref, ScratchStore
from funding_bt.times import HOUR, format_duration, iso_time

MOST_GAPS_LISTED = 20


@dataclass(frozen=True)
class LoadedContract:
    """One contract: its shelved series, and their entries for `run.json`.

    `rules` hashes what bears on forecasts besides the data that the entries' fingerprints cover.
    """

    venue: str
    symbol: str
    listing_periods: Ref[list[Series]]
    records: list[dict[str, Any]]
    rules: str
    has_targets: bool
    last: int
    stale_after: int


@dataclass
class Market:
    """The contracts by venue and symbol, and on each venue every origin that any of them has."""

    contracts: list[LoadedContract] = field(default_factory=list)
    origins: dict[str, Ints] = field(default_factory=dict)

    def add_origins(self, venue: str, origins: Ints) -> None:
        held = self.origins.setdefault(venue, origins)
        if not np.array_equal(held, origins):
            self.origins[venue] = np.union1d(held, origins)

    @property
    def fingerprint(self) -> str:
        prints = (record["fingerprint"] for each in self.contracts for record in each.records)
        return hashlib.sha256("".join(prints).encode()).hexdigest()


def load_contracts(
    loaders: Sequence[Loader],
    schedule: Schedule,
    specs: Sequence[ForecastSpec],
    executor: Executor,
    scratch: ScratchStore,
    notes: list[str],
) -> Market:
    market = Market()
    for found, own_notes in executor.map(partial(_load, schedule, specs, scratch), loaders):
        notes += own_notes
        if found is not None:
            holding, origins = found
            market.contracts.append(holding)
            market.add_origins(holding.venue, origins)
    return market


def loaders_of(market: Sequence[Series]) -> list[Loader]:
    """Loaders for series that are at hand."""

    def loader(listing_periods: list[Series]) -> Loader:
        return lambda notes: listing_periods

    contracts = groupby(market, lambda series: (series.venue.name, series.symbol))
    return [loader(list(listing_periods)) for _, listing_periods in contracts]


def _load(
    schedule: Schedule, specs: Sequence[ForecastSpec], scratch: ScratchStore, loader: Loader
) -> tuple[tuple[LoadedContract, Ints] | None, list[str]]:
    notes: list[str] = []
    if not (listing_periods := loader(notes)):
        return None, notes
    asked = [schedule.origins(series, spec) for series in listing_periods for spec in specs]
    origins = asked[0] if len(asked) == 1 else np.unique(np.concatenate(asked))
    records, latest = list(map(_describe, listing_periods)), listing_periods[-1]
    rules = hashlib.sha256(msgspec.json.encode(latest.venue.snapshots))
    for series in listing_periods:
        rules.update(series.follows.data)
    own = (records, rules.hexdigest(), len(origins) > 0, int(latest.time[-1]), latest.stale_after)
    return (
        LoadedContract(latest.venue.name, latest.symbol, scratch.put(listing_periods), *own),
        origins,
    ), notes


def _describe(series: Series) -> dict[str, Any]:
    def in_bp(error: float | None) -> float | None:
        return None if error is None else error * 1e4

    after = np.flatnonzero(~series.follows[1:])
    lost = series.time[after + 1] - series.time[after] - series.hours[after + 1] * HOUR
    longest = np.sort(after[np.argsort(-lost, kind="stable")[:MOST_GAPS_LISTED]])
    terms = series.terms.take(slice(-1, None))
    return {
        "venue": series.venue.name,
        "symbol": series.symbol,
        "asset": asset_of(series.symbol),
        "simulated": series.simulated,
        "first": iso_time(series.time[0]),
        "last": iso_time(series.time[-1]),
        "settlements": len(series.time),
        "gaps": series.gaps,
        "longest_gaps": [[iso_time(series.time[i]), iso_time(series.time[i + 1])] for i in longest],
        "hours": np.flatnonzero(np.bincount(series.hours)).tolist(),
        "hours_inferred": series.hours_inferred,
        "bars": {format_duration(bars.width): len(bars.close) for bars in series.bars},
        "last_terms": {
            "hours": int(series.hours[-1]),
            "kernel": "linear" if terms.linear[0] else "equal",
            **{name: float(value[0]) for name, value in terms.transform._asdict().items()},
        },
        "rebuild_rmse_bp": in_bp(series.rebuild_rmse()),
        "kernel_rmse_bp": {kernel: in_bp(series.rebuild_rmse(kernel=kernel)) for kernel in KERNELS},
        "fingerprint": series.fingerprint(),
    }
