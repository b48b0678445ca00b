"""A function's answers, one origin at a time, gathered into one answer of arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from funding_bt.errors import InputError
from funding_bt.models.custom.answers import (
    Answer,
    Normal,
    Point,
    Quantiles,
    Samples,
    StudentT,
    thin,
)


def single(result: Any) -> Answer | None:
    """A function's result as plain numbers, copied in case it reuses its arrays."""
    if result is None or isinstance(result, float):
        return None if result is None else Point(result)
    if isinstance(result, Mapping):
        result = Quantiles(result)
    elif isinstance(result, tuple | str):
        raise InputError(
            f"it returned a {type(result).__name__}. Return a number, or funding_bt.Normal, "
            "StudentT, Quantiles or Samples"
        )
    elif not isinstance(result, Answer):
        result = Point(result) if np.size(result) == 1 else Samples(result)
    if result.skip:
        return None
    if isinstance(result, Samples):
        return replace(result, values=thin(result.values))
    if isinstance(result, Quantiles):
        values = {float(level): _number(value) for level, value in result.values.items()}
        return replace(result, values=values)
    plain: Answer = type(result)(*map(_number, _parameters(result)), of=result.of)
    return plain


def _number(value: Any) -> float:
    return float(np.asarray(value, np.float64).item())


def _parameters(answer: Answer) -> list[Any]:
    return [value for key, value in vars(answer).items() if key not in ("of", "skip")]


def together(answers: Sequence[Answer | None]) -> Answer:
    """One answer of arrays. Among laws, a point is a law without spread."""
    made = [answer for answer in answers if answer is not None]
    model = next((answer for answer in made if not isinstance(answer, Point)), Point(0.0))

    def like_model(answer: Answer | None) -> list[Any]:
        if answer is None or isinstance(answer, Point):
            value = answer.value if answer else 0.0
            if isinstance(model, Quantiles):
                return [dict.fromkeys(model.values, value)]
            shapes: dict[type, list[Any]] = {
                Point: [value],
                Normal: [value, 0],
                StudentT: [value, 0, 2],
            }
            return shapes.get(type(model), [[value]])
        same_levels = not isinstance(model, Quantiles) or (
            isinstance(answer, Quantiles) and answer.values.keys() == model.values.keys()
        )
        if type(answer) is not type(model) or not same_levels:
            raise InputError("it must give one kind of law, at the same levels, at every origin")
        return _parameters(answer)

    columns: list[Any] = list(zip(*map(like_model, answers), strict=True)) or [()]
    if isinstance(model, Quantiles):
        columns = [{level: [each[level] for each in columns[0]] for level in model.values}]
    of = [answer.of if answer else "rate" for answer in answers]
    return type(model)(*columns, of=of, skip=[answer is None for answer in answers])  # type: ignore[arg-type]
