"""The predictive law of a rate: a tagged law for A, passed through G.

Means, quantiles and scores are computed here and never in a model. A law for the rate itself is
the same thing with a G that only applies the caps. NaN stands for "undefined for this row".
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.mechanism import normal
from funding_bt.mechanism.transform import Transform


class Scores(NamedTuple):
    """One value an outcome. The PIT is the interval [F(y−), F(y)]."""

    crps: Floats
    log_score: Floats
    pit_low: Floats
    pit_high: Floats


class Law(Protocol):
    """A family of laws. Its dataclass fields are the parameters stored with each forecast."""

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        """E[G(A)], and the probability that exactly the interest rate is paid."""

    def quantile(self, g: Transform, level: float) -> Floats: ...

    def score(self, g: Transform, outcome: Floats) -> Scores: ...


@dataclass(frozen=True)
class Point:
    """A single value that makes no claim about uncertainty. Its CRPS is its absolute error."""

    loc: Floats

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        return g.apply(self.loc), self._undefined()

    def quantile(self, g: Transform, level: float) -> Floats:
        return self._undefined()

    def score(self, g: Transform, outcome: Floats) -> Scores:
        undefined = self._undefined()
        return Scores(np.abs(outcome - g.apply(self.loc)), undefined, undefined, undefined)

    def _undefined(self) -> Floats:
        return np.full(len(self.loc), np.nan)


@dataclass(frozen=True)
class Normal:
    """A is N(loc, scale²). A scale of zero is a claim of certainty, and is scored as one."""

    loc: Floats
    scale: Floats

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        mean, mass = normal.mean_and_flat_mass(self.loc, self.scale, g)
        sure = np.flatnonzero(self.scale == 0)
        there = g.take(sure)
        mean[sure] = there.apply(self.loc[sure])
        mass[sure] = mean[sure] == there.flat
        return mean, mass

    def quantile(self, g: Transform, level: float) -> Floats:
        return g.apply(self.loc + NormalDist().inv_cdf(level) * self.scale)

    def score(self, g: Transform, outcome: Floats) -> Scores:
        """The log score is NaN where the law rules the outcome out."""
        crps = normal.crps(self.loc, self.scale, g, outcome)
        pit_low, pit_high, log_score = normal.pit_and_log_score(
            self.loc, self.scale, g.slope, *g.invert(outcome)
        )
        sure = np.flatnonzero(self.scale == 0)
        there = g.take(sure)
        error = outcome[sure] - there.apply(self.loc[sure])
        crps[sure] = np.abs(error)
        log_score[sure] = np.where(np.abs(error) <= there.tolerance, 0.0, np.nan)
        pit_low[sure] = error > there.tolerance
        pit_high[sure] = error >= -there.tolerance
        return Scores(crps, log_score, pit_low, pit_high)


FAMILIES: dict[str, type[Point] | type[Normal]] = {"point": Point, "normal": Normal}
