"""Running users' functions and `Model` classes as models, on copies of the data."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import msgspec
import numpy as np

from funding_bt.arrays import Ints
from funding_bt.config import convert
from funding_bt.distributions.families import Distribution, Point, Quantiles, Samples
from funding_bt.errors import InputError, explain
from funding_bt.interrupts import stop_if_abandoned
from funding_bt.market.series import Series
from funding_bt.models.custom.answers import to_forecast
from funding_bt.models.custom.gathering import Answer, single, together
from funding_bt.models.custom.past import pasts
from funding_bt.models.custom.sources import Given, Source, users_code
from funding_bt.models.interface import Forecast, Model, Pool, Skip, Targets
from funding_bt.times import format_time


class CustomModel(Model, frozen=True, kw_only=True):
    """A user's model. It may depend on anything, so a run with one is never taken as unchanged."""

    source: Source
    options: dict[str, Any]

    row_weight: ClassVar[int] = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self.source.load()  # a worker needs the user's classes before it unpickles their values


def wrap(source: Source, options: dict[str, str], window: str, label: str) -> CustomModel:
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


def check_portable(models: Mapping[str, Model]) -> None:
    """Functions can be sent to other processes. A `Model` class must be importable there."""
    for label, model in models.items():
        if isinstance(model, AllOrigins) and isinstance(model.source, Given):
            kind = type(model._model())
            if kind.__module__ == "__main__" or "<locals>" in kind.__qualname__:
                raise InputError(
                    f"Workers cannot import the class of model {label!r}. Put it in a file on "
                    f"shared storage, and name it as my_file.py:{kind.__name__}."
                )


class AllOrigins(CustomModel, frozen=True):
    def _model(self) -> Model:
        found = self.source.load()
        kind: type[Model] = found if isinstance(found, type) else type(found)
        return kind(**self.options)

    @property
    def pools(self) -> bool:
        """A class that does not say pools if it has a `pool` of its own."""
        kind = type(model := self._model())
        return kind.pool is not Model.pool if kind.pools is Model.pools else model.pools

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
        elif not isinstance(answer, Distribution):
            answer = Samples(answer) if np.ndim(answer) == 2 else Point(answer)
        return to_forecast(answer, targets)


class EachOrigin(CustomModel, frozen=True):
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
                        answers[i] = single(function(past, **self.options))
                except (Exception, SystemExit) as error:
                    when, failed[i] = format_time(targets.origin[i]), True
                    first_error = first_error or f"from the origin {when}, {explain(error)}"
                used[i] = past.used_premiums
        forecast = to_forecast(together(answers), targets)
        return replace(
            forecast,
            from_premium=forecast.from_premium | used,
            skip=np.where(failed, Skip.FAILED, forecast.skip),
            error=first_error or forecast.error,
        )
