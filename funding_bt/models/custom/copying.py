"""Copying a user's model together with what it remembers between calls, for the leak check."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from funding_bt.models.interface import Model

_MOST_BYTES = 2**26  # larger weights are pretrained as a rule, and the check makes many copies


def detached(model: Any) -> Any:
    """Return a copy of a function, or of a `Model`'s class, that remembers on its own.

    It has copies of the dicts, lists, sets, arrays, estimators and networks that its code names,
    and of the functions and model classes of its module that it uses. Any other object is shared,
    as is a very large array or network, and whatever cannot be copied.
    """
    found = type(model) if isinstance(model, Model) else model
    with suppress(Exception):
        if (module := found.__module__).partition(".")[0] != "funding_bt":
            return _Copier(module).copy(found)
    return model


class _Copier:
    def __init__(self, module: str) -> None:
        self._module = module
        self._copies: dict[int, Any] = {}
        self._scopes: dict[int, dict[str, Any]] = {}

    def copy(self, value: Any) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, dict | list | set | deque) or _holds_weights(value):
            return self._deep_copy(value)
        if isinstance(value, FunctionType) and value.__module__ == self._module:
            return self._function(value)
        if (
            isinstance(value, type)
            and issubclass(value, Model)
            and value.__module__ == self._module
        ):
            return self._subclass(value)
        return value

    def _deep_copy(self, value: Any) -> Any:
        before = set(self._copies)
        try:
            return copy.deepcopy(value, self._copies)
        except Exception:
            for half_made in self._copies.keys() - before:
                del self._copies[half_made]
            return value

    def _function(self, function: FunctionType) -> FunctionType:
        names = function.__globals__
        scope = self._scopes.setdefault(id(names), dict(names))
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = self._copies[id(function)] = FunctionType(function.__code__, scope, closure=cells)
        twin.__defaults__ = tuple(map(self.copy, function.__defaults__ or ()))
        twin.__kwdefaults__ = self.copy(function.__kwdefaults__)
        vars(twin).update({name: self.copy(each) for name, each in vars(function).items()})
        variables = zip(
            function.__code__.co_freevars, cells, function.__closure__ or (), strict=True
        )
        for name, cell, original in variables:
            with suppress(ValueError):  # an empty cell
                held = original.cell_contents
                cell.cell_contents = held if name == "__class__" else self.copy(held)  # for super()
        scope |= {
            name: self.copy(names[name]) for name in _names(function.__code__) if name in names
        }
        return twin

    def _subclass(self, kind: type) -> type:
        twin = self._copies[id(kind)] = type(kind.__name__, (kind,), {"__module__": self._module})
        for name in dir(kind):
            value = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
            if name.startswith("__"):
                continue
            # Plain values are set too, or the twin would inherit what the original is given later.
            if (copied := self.copy(value)) is not value or isinstance(value, int | float | None):
                setattr(twin, name, copied)
        return twin


def _holds_weights(value: Any) -> bool:
    """Tell whether `value` is an array, an estimator, a network or an optimiser of modest size."""
    if isinstance(value, type | ModuleType):
        return False
    if hasattr(value, "nbytes"):
        return bool(value.nbytes <= _MOST_BYTES)
    if hasattr(value, "state_dict") and hasattr(value, "parameters"):
        return bool(sum(each.nbytes for each in value.parameters()) <= _MOST_BYTES)
    return any(hasattr(value, name) for name in ("fit", "partial_fit", "state_dict"))


def _names(code: CodeType) -> Iterator[str]:
    """Yield the names that some code uses, those in its inner functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()
