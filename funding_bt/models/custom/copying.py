"""Copying a user's model together with what it remembers between calls, for the leak check."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

from funding_bt.models.interface import Model


def detached(model: Any) -> Any:
    """Return a copy of a function, or of a `Model`'s class, that remembers on its own.

    It has copies of the dicts, lists and sets that its code names, and of the functions and model
    classes of its module that it uses. Any other object is shared, as is one that cannot be copied.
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
        if isinstance(value, dict | list | set | deque):
            return copy.deepcopy(value, self._copies)
        if isinstance(value, FunctionType) and value.__module__ == self._module:
            return self._function(value)
        if (
            isinstance(value, type)
            and issubclass(value, Model)
            and value.__module__ == self._module
        ):
            return self._subclass(value)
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
            if not name.startswith("__") and (copied := self.copy(value)) is not value:
                setattr(twin, name, copied)
        return twin


def _names(code: CodeType) -> Iterator[str]:
    """Yield the names that some code uses, those in its inner functions included."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()
