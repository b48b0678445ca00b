"""Gathering a function's answers, made one origin at a time, into one answer of arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from funding_bt.distributions.families import Distribution, Point, Quantiles, Samples
from funding_bt.errors import InputError


class Answer(NamedTuple):
    """A function's answer at one origin. The parameters are in the order of `family.COLUMNS`."""

    family: type[Distribution]
    parameters: Sequence[Any]
    of: Any = "rate"


def single(result: Any) -> Answer | None:
    """Read a function's result as plain numbers, copied in case it reuses its arrays."""
    if result is None or isinstance(result, float):
        return None if result is None else Answer(Point, [result])
    if isinstance(result, Mapping):
        result = Quantiles(result)
    elif isinstance(result, tuple | str):
        raise InputError(
            f"it returned a {type(result).__name__}. Return a number, or funding_bt.Normal, "
            "StudentT, Quantiles or Samples"
        )
    elif not isinstance(result, Distribution):
        result = Point(result) if np.size(result) == 1 else Samples(np.ravel(result))
    if result.skip:
        return None
    if isinstance(result, Samples):
        return Answer(Samples, [result.samples.flatten()], result.of)
    return Answer(type(result), [column.item() for column in result.columns().values()], result.of)


def together(answers: Sequence[Answer | None]) -> Distribution:
    """Join the answers. Among distributions, a point is a distribution without spread."""
    families = {answer.family for answer in answers if answer} - {Point} or {Point}
    if len(families) > 1:
        raise InputError("it must give one family of distribution at every origin")
    (family,) = families

    def parameters(answer: Answer | None) -> Sequence[Any]:
        if answer and answer.family is family:
            return answer.parameters
        value = answer.parameters[0] if answer else 0.0
        return [{"scale": 0, "df": 2}.get(name, value) for name in family.COLUMNS]

    rows = list(map(parameters, answers))
    joined: Distribution
    if family is Samples:
        joined = Samples([np.atleast_1d(samples) for (samples,) in rows])
    else:
        columns = np.array(rows, np.float64).reshape(-1, len(family.COLUMNS)).T
        joined = family.from_columns(dict(zip(family.COLUMNS, columns, strict=True)))
    joined.of = [answer.of if answer else "rate" for answer in answers]
    joined.skip = [answer is None for answer in answers]
    return joined
