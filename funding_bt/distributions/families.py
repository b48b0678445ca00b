"""The predictive law of a rate: a tagged law for A, passed through G.

Means, quantiles and scores are computed here and never in a model. A law for the rate itself is
the same thing with a G that only applies the caps. NaN stands for "undefined for this row".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from funding_bt.arrays import Floats, Ints, Rows
from funding_bt.compiling import compiled
from funding_bt.distributions import closed_forms
from funding_bt.mechanism.transform import Transform

QUANTILES = {
    "q025": 0.025, "q10": 0.1, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q90": 0.9, "q975": 0.975,
}  # fmt: skip

_NORMAL = NormalDist()
_KNOTS = np.array([_NORMAL.inv_cdf(level) for level in QUANTILES.values()])


class Scores(NamedTuple):
    """One value an outcome. The PIT is the interval [F(y−), F(y)]."""

    crps: Floats
    log_score: Floats
    pit_low: Floats
    pit_high: Floats


class Distribution(Protocol):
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
        return g.apply(self.loc), _undefined(len(self.loc))

    def quantile(self, g: Transform, level: float) -> Floats:
        return _undefined(len(self.loc))

    def score(self, g: Transform, outcome: Floats) -> Scores:
        undefined = _undefined(len(self.loc))
        return Scores(np.abs(outcome - g.apply(self.loc)), undefined, undefined, undefined)


@dataclass(frozen=True)
class Normal:
    """A is N(loc, scale²). A scale of zero is a claim of certainty, and is scored as one."""

    loc: Floats
    scale: Floats

    def _df(self) -> Floats:
        return np.zeros(len(self.loc))

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        return closed_forms.mean_and_flat_mass(self.loc, self.scale, self._df(), g)

    def quantile(self, g: Transform, level: float) -> Floats:
        return g.apply(self.loc + _NORMAL.inv_cdf(level) * self.scale)

    def score(self, g: Transform, outcome: Floats) -> Scores:
        """The log score is NaN where the law rules the outcome out."""
        shape = (self.loc, self.scale, self._df())
        crps = closed_forms.crps(*shape, g, outcome)
        pit_low, pit_high, log_score = closed_forms.pit_and_log_score(
            *shape, g.slope, *g.invert(outcome)
        )
        if len(sure := np.flatnonzero(self.scale == 0)):
            there = g.take(sure)
            error = outcome[sure] - there.apply(self.loc[sure])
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
    """Equally likely outcomes, ascending along each row, which NaN may pad at the end.

    They are final: G only says what ties.
    """

    samples: Floats

    @classmethod
    def of(cls, draws: Floats) -> "Samples":
        """Sorted, and rounded to the single precision in which they are stored."""
        return cls(np.sort(draws.astype(np.float32), axis=1).astype(np.float64))

    def sizes(self) -> Ints:
        if np.isnan(self.samples[:, -1]).any():
            return np.asarray((~np.isnan(self.samples)).sum(axis=1))
        return np.full(len(self.samples), self.samples.shape[1])

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        # A running sum is the same to the bit however much padding follows.
        rows, sizes = np.arange(len(self.samples)), self.sizes()
        return self.samples.cumsum(axis=1)[rows, sizes - 1] / sizes, _undefined(len(rows))

    def quantile(self, g: Transform, level: float) -> Floats:
        """The least sample with at least `level` of the samples at or below it."""
        place = np.ceil((level * self.sizes()).round(9)).astype(np.intp) - 1
        return np.asarray(self.samples[np.arange(len(place)), place.clip(0)])

    def score(self, g: Transform, outcome: Floats) -> Scores:
        """The CRPS is that of the empirical law, not the "fair" estimate. There is no density."""
        crps, low, high = _score_samples(self.samples, self.sizes(), outcome, g.tolerance)
        return Scores(crps, _undefined(len(outcome)), low, high)


@compiled
def _score_samples(
    samples: Floats, sizes: Ints, outcome: Floats, tolerance: Floats
) -> tuple[Floats, Floats, Floats]:
    crps, low, high = np.empty(len(sizes)), np.empty(len(sizes)), np.empty(len(sizes))
    for i, size in enumerate(sizes):
        total, below, not_above = 0.0, 0, 0
        for k in range(size):
            error = samples[i, k] - outcome[i]
            total += size * abs(error) - (2 * k + 1 - size) * error
            below += error < -tolerance[i]
            not_above += error <= tolerance[i]
        crps[i], low[i], high[i] = max(total, 0.0) / (size * size), below / size, not_above / size
    return crps, low, high


@dataclass(frozen=True)
class Quantiles:
    """The rate's mean, `loc`, and its `QUANTILES`. They are final: G only says what ties.

    Between and beyond them the rate is linear in the normal score, so a normal law is kept exactly.
    """

    loc: Floats
    q025: Floats
    q10: Floats
    q25: Floats
    q50: Floats
    q75: Floats
    q90: Floats
    q975: Floats

    @classmethod
    def of(cls, levels: Sequence[float], values: Floats, g: Transform) -> "Quantiles":
        """From a row of values for each target, at two or more ascending levels, put through G."""
        given = np.array([_NORMAL.inv_cdf(level) for level in levels])
        piece = (np.searchsorted(given, _KNOTS, side="right") - 1).clip(0, len(given) - 2)
        along = (_KNOTS - given[piece]) / np.diff(given)[piece]
        left, right = values[:, piece], values[:, piece + 1]
        knots = np.where(along == 1, right, left + along * (right - left)).T.copy()
        knots = np.maximum.accumulate([g.apply(column) for column in knots])
        return cls(knots[3] + ((knots - knots[3]) * _KNOT_WEIGHTS[:, None]).sum(axis=0), *knots)

    def mean_and_flat_mass(self, g: Transform) -> tuple[Floats, Floats]:
        return self.loc, _undefined(len(self.loc))

    def quantile(self, g: Transform, level: float) -> Floats:
        return np.asarray(next(vars(self)[name] for name in QUANTILES if QUANTILES[name] == level))

    def score(self, g: Transform, outcome: Floats) -> Scores:
        knots = np.column_stack([vars(self)[name] for name in QUANTILES])
        crps, low, high = closed_forms.score_knots(knots, _KNOTS, outcome, g.tolerance)
        return Scores(crps, _undefined(len(outcome)), low, high)


def _knot_weights() -> Floats:
    """Each knot's weight in the mean. A piece adds its slope times its area under 1 − Φ, or Φ."""
    edges = np.array([-np.inf, *_KNOTS[1:-1], np.inf])
    tails = [_NORMAL.pdf(z) - z * _NORMAL.cdf(-z) if z < np.inf else 0 for z in np.abs(edges)]
    per_rise = -np.diff(tails) / np.diff(_KNOTS)
    return -np.diff(per_rise, prepend=0, append=0)


_KNOT_WEIGHTS = _knot_weights()


def _undefined(size: int) -> Floats:
    return np.full(size, np.nan)


def take(distribution: Distribution, rows: Rows) -> Distribution:
    return type(distribution)(**{name: column[rows] for name, column in vars(distribution).items()})


@cache
def standard_quantiles(level: float) -> Floats:
    """A quantile of the standard law, indexed by degrees of freedom; the normal's comes first."""
    degrees = range(closed_forms.MOST_DF + 1)
    return np.array([closed_forms.standard_quantile(level, df) for df in degrees])


FAMILIES: dict[str, type[Point | Normal | Samples | Quantiles]] = {
    "point": Point,
    "normal": Normal,
    "student_t": StudentT,
    "samples": Samples,
    "quantiles": Quantiles,
}
