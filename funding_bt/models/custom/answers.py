"""Checking the answer of a user's model, and turning it into a forecast."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funding_bt.arrays import Floats
from funding_bt.distributions.families import Distribution, Normal, Point, Quantiles, Samples
from funding_bt.errors import InputError
from funding_bt.models.interface import Forecast, Skip, Targets


def as_distribution(answer: Any) -> Distribution:
    """Read an answer for many targets: a dict is quantiles, a matrix samples, and None declines."""
    if answer is None:
        return Point(0.0, skip=True)
    if isinstance(answer, Distribution):
        return answer
    if isinstance(answer, Mapping):
        return Quantiles(answer)
    return Samples(np.asarray(answer)) if np.ndim(answer) == 2 else Point(answer)


def to_forecast(answer: Distribution, targets: Targets) -> Forecast:
    """Turn an answer about the rate, or a horizon's mean rate, into a forecast of what is paid."""
    size, settlements = len(targets), targets.settlements
    of = np.broadcast_to(answer.of, size)
    if not np.isin(answer.of, ("rate", "premium")).all():
        raise InputError(f"`of` must be 'rate' or 'premium', not {str(np.unique(of)[-1])!r}")
    of_integral = of == "premium"
    g = targets.terms.transform.caps_only(~of_integral)
    skip = np.where(_column(answer.skip, "skip", size) != 0, Skip.DECLINED, Skip.NONE)

    if not isinstance(answer, Samples):
        columns = answer.columns().items()
        answer = answer.from_columns({name: _column(each, name, size) for name, each in columns})
    elif len(answer.samples) != size:
        raise InputError(f"its samples have {len(answer.samples)} rows, for {size} targets")
    failed = ~answer.is_valid() & (skip == Skip.NONE)
    skip[failed] = Skip.FAILED
    error = f"it did not give {answer.REQUIREMENT}" if failed.any() else None

    if isinstance(answer, Quantiles | Samples):
        answer = answer.paid(g, settlements)
    elif targets.horizon is not None and isinstance(answer, Point):
        answer = Point(g.apply(answer.loc) * settlements)
    elif targets.horizon is not None and isinstance(answer, Normal):
        if of_integral.any():
            raise InputError("over a horizon, forecast the mean rate, not the premium")
        answer.loc *= settlements
        answer.scale *= settlements
    return Forecast(answer, of_integral, of_integral, skip, error=error)


def _column(values: ArrayLike, name: str, size: int) -> Floats:
    """Copy one number, or one for each target, into a column."""
    column = np.asarray(values, np.float64)
    if column.shape not in ((), (size,)):
        raise InputError(f"its {name} has the shape {column.shape}, for {size} targets")
    return np.broadcast_to(column, size).copy()
