"""The predictive law of a rate: a tagged law for A, passed through G.

Means, quantiles and scores are computed here and never in a model. A law for the rate itself is
the same thing with a G that only applies the caps. NaN stands for "undefined for this row".
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from funding_bt.arrays import Floats
from funding_bt.mechanism import closed_forms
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

    def _df(self) -> Floats:
        return np.zeros(len(self.loc))

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        mean, mass = closed_forms.mean_and_flat_mass(self.loc, self.scale, self._df(), g)
        sure = np.flatnonzero(self.scale == 0)
        there = g.take(sure)
        mean[sure] = there.apply(self.loc[sure])
        mass[sure] = mean[sure] == there.flat
        return mean, mass

    def quantile(self, g: Transform, level: float) -> Floats:
        return g.apply(self.loc + standard_quantiles(level)[0] * self.scale)

    def score(self, g: Transform, outcome: Floats) -> Scores:
        """The log score is NaN where the law rules the outcome out."""
        shape = (self.loc, self.scale, self._df())
        crps = closed_forms.crps(*shape, g, outcome)
        pit_low, pit_high, log_score = closed_forms.pit_and_log_score(
            *shape, g.slope, *g.invert(outcome)
        )
        sure = np.flatnonzero(self.scale == 0)
        there = g.take(sure)
        error = outcome[sure] - there.apply(self.loc[sure])
        crps[sure] = np.abs(error)
        log_score[sure] = np.where(np.abs(error) <= there.tolerance, 0.0, np.nan)
        pit_low[sure] = error > there.tolerance
        pit_high[sure] = error >= -there.tolerance
        return Scores(crps, log_score, pit_low, pit_high)


@dataclass(frozen=True)
class StudentT(Normal):
    """A is loc + scale·t, with a whole number of degrees of freedom from 2 to 100."""

    df: Floats

    def _df(self) -> Floats:
        return self.df

    def quantile(self, g: Transform, level: float) -> Floats:
        return g.apply(self.loc + standard_quantiles(level)[self.df.astype(np.intp)] * self.scale)


@dataclass(frozen=True)
class Samples:
    """Equally likely outcomes, ascending along each row. They are final: G only says what ties."""

    samples: Floats

    @classmethod
    def of(cls, draws: Floats) -> "Samples":
        """Sorted, and rounded to the single precision in which they are stored."""
        return cls(np.sort(draws.astype(np.float32), axis=1).astype(np.float64))

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        return self.samples.mean(axis=1), np.full(len(self.samples), np.nan)

    def quantile(self, g: Transform, level: float) -> Floats:
        """The least sample with at least `level` of the samples at or below it."""
        return self.samples[:, max(math.ceil(round(level * self.samples.shape[1], 9)) - 1, 0)]

    def score(self, g: Transform, outcome: Floats) -> Scores:
        """The CRPS is that of the empirical law, not the "fair" estimate. There is no density."""
        errors, size = self.samples - outcome[:, None], self.samples.shape[1]
        weights = (2 * np.arange(1, size + 1) - size - 1) / size**2
        crps = np.abs(errors).mean(axis=1) - np.einsum("ij,j->i", errors, weights)
        tolerance = g.tolerance[:, None]
        below, not_above = (errors < -tolerance).mean(axis=1), (errors <= tolerance).mean(axis=1)
        return Scores(np.maximum(crps, 0), np.full(len(outcome), np.nan), below, not_above)


@cache
def standard_quantiles(level: float) -> Floats:
    """A quantile of the standard law, indexed by degrees of freedom; the normal's comes first."""
    degrees = range(closed_forms.MOST_DF + 1)
    return np.array([closed_forms.standard_quantile(level, df) for df in degrees])


FAMILIES: dict[str, type[Point | Normal | Samples]] = {
    "point": Point,
    "normal": Normal,
    "student_t": StudentT,
    "samples": Samples,
}
