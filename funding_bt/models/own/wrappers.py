"""Running users' functions and `Model` classes as models, on copies of the data."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import msgspec
import numpy as np

from funding_bt.arrays import Ints
from funding_bt.config import convert
from funding_bt.errors import InputError, explain
from funding_bt.interrupts import stop_if_abandoned
from funding_bt.market.series import Series
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.models.own.answers import (
    Answer,
    Normal,
    Point,
    Quantiles,
    Samples,
    StudentT,
    thin,
    to_forecast,
)
from funding_bt.models.own.past import pasts
from funding_bt.models.own.sources import Source, users_code
from funding_bt.times import format_time


class Own(Model, frozen=True, kw_only=True):
    """A user's model. It may depend on anything, so a run with one is never taken as unchanged."""

    source: Source
    options: dict[str, Any]

    row_weight: ClassVar[int] = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self.source.load()  # a worker needs the user's classes before it unpickles their values


def wrap(source: Source, options: dict[str, str], window: str, label: str) -> Own:
    """`options` are as typed. They are a function's keyword arguments, or a class's fields."""
    found = source.load()
    if isinstance(found, Model) or (isinstance(found, type) and issubclass(found, Model)):
        if not isinstance(found, Model):
            found = convert({"window": window} | options, found, f"model {label!r}")
        elif options:
            given = msgspec.structs.asdict(found) | options
            found = convert(given, type(found), f"model {label!r}")
        return AllOrigins(found.window, source=source, options=msgspec.structs.asdict(found))
    if not callable(found) or isinstance(found, type):
        raise InputError(f"Model {label!r} must be a function, or a subclass of funding_bt.Model.")
    arguments = {key: _value(text) for key, text in options.items() if key != "window"}
    try:
        inspect.signature(found).bind(None, **arguments)
    except TypeError as error:
        raise InputError(
            f"Cannot call model {label!r} with the past and its options: {error}. "
            "Define it as f(past, option=default)."
        ) from None
    return EachOrigin(options.get("window", window), source=source, options=arguments)


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text.lower() if text in ("True", "False") else text)
    except msgspec.DecodeError:
        return text


class AllOrigins(Own, frozen=True):
    def _model(self) -> Model:
        found = self.source.load()
        return (found if isinstance(found, type) else type(found))(**self.options)  # type: ignore[no-any-return]

    @property
    def pools(self) -> bool:
        model = self._model()
        return (
            type(model).pool is not Model.pool if type(model).pools is Model.pools else model.pools
        )

    def summarise(self, series: Series, origins: Ints) -> Any:
        with users_code:
            return self._model().summarise(*copy.deepcopy((series, origins)))

    def pool(self, origins: Ints, summaries: Iterable[Any]) -> Pool:
        with users_code:
            pool: Any = self._model().pool(origins.copy(), summaries)
        return pool if isinstance(pool, Pool) else Pool(pool)

    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        if not len(targets):
            return to_forecast(Point([]), targets)
        with users_code:
            answer: Any = self._model().predict(*copy.deepcopy((series, targets)), pool)
        if isinstance(answer, Forecast):  # from a built-in model, or a subclass of one
            return answer
        if isinstance(answer, Mapping):
            answer = Quantiles(answer)
        elif not isinstance(answer, Answer):
            answer = Samples(answer) if np.ndim(answer) == 2 else Point(answer)
        return to_forecast(answer, targets)


class EachOrigin(Own, frozen=True):
    def predict(self, series: Series, targets: Targets, pool: Pool) -> Forecast:
        function, size = self.source.load(), len(targets)
        answers: list[Answer | None] = [None] * size
        failed, used, first_error = np.zeros(size, bool), np.zeros(size, bool), None
        warmed = int(series.time[0]) + self.span
        with users_code:
            for i, past in enumerate(pasts(series, targets, self.span)):
                stop_if_abandoned()
                try:
                    if targets.origin[i] >= warmed:
                        answers[i] = _single(function(past, **self.options))
                except (Exception, SystemExit) as error:
                    when, failed[i] = format_time(targets.origin[i]), True
                    first_error = first_error or f"from the origin {when}, {explain(error)}"
                used[i] = past.used_premiums
        forecast = to_forecast(_together(answers), targets)
        return replace(
            forecast,
            from_premium=forecast.from_premium | used,
            skip=np.where(failed, Skip.FAILED, forecast.skip),
            error=first_error or forecast.error,
        )


def _single(result: Any) -> Answer | None:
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


def _together(answers: Sequence[Answer | None]) -> Answer:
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
