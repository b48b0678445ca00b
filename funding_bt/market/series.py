"""A validated life of one contract, as arrays: what models and the engine work on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from funding_bt.arrays import Bools, Floats, Ints
from funding_bt.mechanism.kernel import Bars, integrate
from funding_bt.mechanism.symbols import is_simulated
from funding_bt.mechanism.terms import DatedRules, Terms
from funding_bt.mechanism.venue import Kernel, Venue
from funding_bt.times import HOUR


class Covariate(NamedTuple):
    """A contract's extra series, such as its price. Each value is known from its `known_at`."""

    known_at: Ints
    value: Floats

    def between(self, after: int, until: int) -> "Covariate":
        """Return the values that became known after `after`, up to and including `until`."""
        first, stop = np.searchsorted(self.known_at, (after, until), side="right")
        return Covariate(self.known_at[first:stop], self.value[first:stop])


def covariates_between(
    covariates: Mapping[str, Covariate], after: int, until: int
) -> dict[str, Covariate]:
    """Cut each covariate to a span of time, and drop those that are left empty."""
    cut = {name: covariate.between(after, until) for name, covariate in covariates.items()}
    return {name: covariate for name, covariate in cut.items() if len(covariate.value)}


@dataclass(frozen=True)
class Series:
    """Settlements in ascending order, and premium bars with the finest width first.

    `time` is in epoch seconds, on the hour. `rate` is as paid, for `hours` hours. `follows` is
    false for the first settlement and for the first after each gap. `delisted` is true if rows
    that show a delisting come next.
    """

    venue: Venue
    symbol: str
    time: Ints
    rate: Floats
    hours: Ints
    follows: Bools
    bars: tuple[Bars, ...] = ()
    hours_inferred: bool = True
    delisted: bool = False
    covariates: Mapping[str, Covariate] = field(default_factory=dict)

    @property
    def simulated(self) -> bool:
        return is_simulated(self.symbol)

    @property
    def gaps(self) -> int:
        return len(self.follows) - 1 - int(np.count_nonzero(self.follows[1:]))

    @property
    def stale_after(self) -> int:
        """When the last settlement becomes two intervals old."""
        return int(self.time[-1] + 2 * self.hours[-1] * HOUR)

    def is_stale(self, now: int) -> bool:
        return now > self.stale_after

    @cached_property
    def terms(self) -> Terms:
        """The terms of each settlement, as known when the one before it was made."""
        return DatedRules(self.venue, self.symbol, self.time).learnt_terms(self.hours, self.rate)

    def extended(self, time: int, hours: int) -> "Series":
        """With one more settlement, announced but not yet made: its rate is NaN."""
        return replace(
            self,
            time=np.append(self.time, time),
            rate=np.append(self.rate, np.nan),
            hours=np.append(self.hours, hours),
            follows=np.append(self.follows, time - self.time[-1] <= hours * HOUR),
        )

    def until(self, moment: int) -> "Series":
        """Only what was known at `moment`."""
        known = slice(int(np.searchsorted(self.time, moment, side="right")))
        bars = (held.between(0, moment) for held in self.bars)
        return replace(
            self,
            time=self.time[known],
            rate=self.rate[known],
            hours=self.hours[known],
            follows=self.follows[known],
            bars=tuple(held for held in bars if len(held.close)),
            covariates=covariates_between(self.covariates, 0, moment),
        )

    @cached_property
    def integrals(self) -> Floats:
        """Each settlement's premium integral from the finest bars of its interval, or NaN."""
        return self._integrate(self.terms.linear)

    def _integrate(self, linear: Bools) -> Floats:
        integrals = np.full(len(self.time), np.nan)
        for bars in self.bars:
            own = integrate(bars, self.time, self.hours, linear, self.venue.sample_seconds)
            integrals = np.where(np.isnan(integrals) & self.terms.uses_premium, own, integrals)
        return integrals

    def rebuild_errors(self, kernel: Kernel | None = None) -> Floats:
        """Each rate as rebuilt from its premiums, less the rate as paid, or NaN.

        `kernel` overrules the venue's.
        """
        linear = np.full(len(self.time), kernel == "linear")
        one_bar = all(bars.width >= HOUR * self.hours.max() for bars in self.bars)
        as_stated = kernel is None or one_bar or np.array_equal(linear, self.terms.linear)
        integrals = self.integrals if as_stated else self._integrate(linear)
        rebuilt = self.terms.transform.apply(integrals)
        return np.where(np.isnan(integrals), np.nan, rebuilt - self.rate)

    def rebuild_rmse(self, since: int = 0, kernel: Kernel | None = None) -> float | None:
        errors = self.rebuild_errors(kernel)
        errors = errors[(self.time >= since) & ~np.isnan(errors)]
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
        for name, covariate in sorted(self.covariates.items()):
            digest.update(f"{name}/{len(covariate.value)}".encode())
            digest.update(covariate.known_at.data)
            digest.update(covariate.value.data)
        return digest.hexdigest()
