"""A validated life of one contract, as arrays: what models and the engine work on."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.mechanism.kernel import Bars
from funding_bt.mechanism.reconstruct import reconstruct
from funding_bt.mechanism.symbols import is_simulated
from funding_bt.mechanism.terms import Terms, Timetable
from funding_bt.mechanism.venue import Venue
from funding_bt.times import HOUR


@dataclass(frozen=True)
class Series:
    """Settlements in ascending order, and premium bars with the finest width first.

    `time` is in epoch seconds, on the hour. `rate` is as paid, for `hours` hours. `follows` is
    false for the first settlement and for the first after each gap.
    """

    venue: Venue
    symbol: str
    time: Ints
    rate: Floats
    hours: Ints
    follows: Bools
    bars: tuple[Bars, ...] = ()
    hours_inferred: bool = True

    @property
    def simulated(self) -> bool:
        return is_simulated(self.symbol)

    def is_stale(self, now: int) -> bool:
        """Whether the last settlement is over two intervals old."""
        return bool(now - self.time[-1] > 2 * self.hours[-1] * HOUR)

    def terms(self) -> Terms:
        """The terms of each settlement, as known when the one before it was made."""
        return Timetable(self.venue, self.symbol, self.time).learnt_terms(self.hours, self.rate)

    @cached_property
    def rebuild_errors(self) -> Floats:
        """Each rate as rebuilt from the finest bars of its interval, less the rate; else NaN."""
        rebuilt = np.full(len(self.time), np.nan)
        if self.bars:
            terms = self.terms()
            for bars in self.bars:
                rates = reconstruct(bars, self.time, self.hours, terms, self.venue.sample_seconds)
                rebuilt = np.where(np.isnan(rebuilt) & terms.uses_premium, rates, rebuilt)
        return np.asarray(rebuilt - self.rate)

    def rebuild_rmse(self, since: int = 0) -> float | None:
        errors = self.rebuild_errors[(self.time >= since) & ~np.isnan(self.rebuild_errors)]
        return float(np.sqrt(np.mean(errors**2))) if len(errors) else None

    def fingerprint(self) -> str:
        """A hash of the data, whatever files it came from."""
        digest = hashlib.sha256(f"{self.venue.name}/{self.symbol}".encode())
        for column in (self.time, self.rate, self.hours):
            digest.update(column.data)
        for bars in self.bars:
            digest.update(str(bars.width).encode())
            digest.update(bars.close.data)
            digest.update(bars.premium.data)
        return digest.hexdigest()
