"""What a user's model may answer, and turning that into a law.

A function gives numbers for one origin. A `Model` gives arrays with an entry for each target.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from funding_bt.arrays import Bools, Floats
from funding_bt.distributions import families
from funding_bt.distributions.closed_forms import MOST_DF
from funding_bt.errors import InputError
from funding_bt.models.interface import Forecast, Skip, Targets

MOST_SAMPLES = 1000


@dataclass(frozen=True)
class Answer:
    """Of the `rate`, or of the `premium` integral. Where `skip`, no forecast is made."""

    _: KW_ONLY
    of: Literal["rate", "premium"] | Sequence[str] = "rate"
    skip: ArrayLike = False


@dataclass(frozen=True)
class Point(Answer):
    value: ArrayLike


@dataclass(frozen=True)
class Normal(Answer):
    loc: ArrayLike
    scale: ArrayLike


@dataclass(frozen=True)
class StudentT(Answer):
    """loc + scale·t, with a whole number of degrees of freedom from 2 to 100."""

    loc: ArrayLike
    scale: ArrayLike
    df: ArrayLike


@dataclass(frozen=True)
class Quantiles(Answer):
    """Values by level, as in {0.1: …, 0.5: …, 0.9: …}. Values that cross are sorted."""

    values: Mapping[float, ArrayLike]


@dataclass(frozen=True)
class Samples(Answer):
    """Equally likely values. Over 1,000 are thinned to that many evenly spaced quantiles."""

    values: ArrayLike


def to_forecast(answer: Answer, targets: Targets) -> Forecast:
    """Over a horizon, an answer is about the mean rate of the settlements in it."""
    size, count = len(targets), targets.settlements
    of = np.broadcast_to(answer.of, size)
    if not np.isin(answer.of, ("rate", "premium")).all():
        raise InputError(f"`of` must be 'rate' or 'premium', not {str(np.unique(of)[-1])!r}")
    of_integral = of == "premium"
    g = targets.terms.transform.caps_only(~of_integral)
    skip = np.where(_column(answer.skip, "skip", size) != 0, Skip.DECLINED, Skip.NONE)

    def finite(values: Floats) -> Bools:
        return np.asarray(np.isfinite(values))

    distribution: families.Distribution
    if isinstance(answer, Point):
        value = _column(answer.value, "value", size)
        distribution = families.Point(value if targets.horizon is None else g.apply(value) * count)
        sound, wanted = finite(value), "a finite number"
    elif isinstance(answer, Normal | StudentT):
        if targets.horizon is not None and of_integral.any():
            raise InputError("over a horizon, give a law of the mean rate, not of the premium")
        loc, scale = (count * _column(vars(answer)[key], key, size) for key in ("loc", "scale"))
        distribution, sound = families.Normal(loc, scale), finite(loc + scale) & (scale >= 0)
        wanted = "a finite loc with a scale of zero or more"
        if isinstance(answer, StudentT):
            df = _column(answer.df, "df", size)
            distribution, sound = (
                families.StudentT(loc, scale, df),
                sound & np.isin(df, range(2, MOST_DF + 1)),
            )
            wanted += f", and a whole df from 2 to {MOST_DF} (round it)"
    elif isinstance(answer, Quantiles):
        levels = sorted(answer.values)
        if len(levels) < 2 or not 0 < levels[0] < levels[-1] < 1:
            raise InputError("give quantiles at two or more levels between 0 and 1")
        values = np.column_stack([_column(answer.values[each], "values", size) for each in levels])
        sound, wanted = finite(values.sum(axis=1)), "finite quantiles"
        paid = families.Quantiles.of(levels, np.sort(np.where(sound[:, None], values, 0)), g)
        distribution = families.Quantiles(*(count * column for column in vars(paid).values()))
    else:
        assert isinstance(answer, Samples)
        draws, sound = _padded(answer.values, size)
        paid_draws = np.column_stack([g.apply(column) * count for column in draws.T.copy()])
        distribution = families.Samples.of(np.where(np.isnan(draws), np.nan, paid_draws))
        wanted = "one or more finite samples"
    failed = ~sound & (skip == Skip.NONE)
    skip[failed] = Skip.FAILED
    error = f"it did not give {wanted}" if failed.any() else None
    return Forecast(distribution, of_integral, of_integral, skip, error=error)


def _column(values: ArrayLike, name: str, size: int) -> Floats:
    column = np.asarray(values, np.float64)
    if column.shape not in ((), (size,)):
        raise InputError(f"its {name} has the shape {column.shape}, for {size} targets")
    return np.broadcast_to(column, size).copy()


def _padded(rows: Any, size: int) -> tuple[Floats, Bools]:
    """Rows of any lengths as one array, and which of them are sound."""
    if len(rows) != size:
        raise InputError(f"its samples have {len(rows)} rows, for {size} targets")
    thinned = list(map(thin, rows))
    draws = np.full((size, max([1, *map(len, thinned)])), np.nan)
    sound = np.array([len(row) > 0 and np.isfinite(row).all() for row in thinned], bool)
    for i in np.flatnonzero(sound):
        draws[i, : len(thinned[i])] = thinned[i]
    return draws, sound


def thin(draws: ArrayLike) -> Floats:
    row = np.array(draws, np.float64).ravel()
    if len(row) <= MOST_SAMPLES or not np.isfinite(row).all():
        return row
    return np.sort(row)[(2 * np.arange(MOST_SAMPLES) + 1) * len(row) // (2 * MOST_SAMPLES)]
