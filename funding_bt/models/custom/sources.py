"""Finding a user's model: in a Python file, behind a package's entry point, or given in Python."""

import hashlib
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from funding_bt.errors import InputError, explain, unknown

ENTRY_POINTS = "funding_bt.models"

# Users' code need not be thread-safe, so one thread runs it at a time.
users_code = RLock()


@dataclass(frozen=True)
class InFile:
    """A name in a Python file. It carries the file's text, so every task uses the same version."""

    path: Path
    name: str
    code: bytes

    @classmethod
    def at(cls, path: Path, name: str) -> "InFile":
        try:
            return cls(path.absolute(), name, path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None

    def load(self) -> Any:
        with users_code:
            module = _imported(self.path, self.code)
        if not hasattr(module, self.name):
            defined = (
                name
                for name, value in vars(module).items()
                if getattr(value, "__module__", None) == module.__name__
            )
            raise unknown("model", self.name, defined, f" in {self.path.name}")
        return getattr(module, self.name)


@dataclass(frozen=True)
class Installed:
    """The name of an installed package's entry point."""

    name: str

    def load(self) -> Any:
        try:
            return _entry_point(self.name).load()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"Cannot load the installed model {self.name}: {explain(error)}. Reinstall it."
            ) from None


@dataclass(frozen=True)
class Given:
    """An object that a Python caller passed."""

    value: Any

    def load(self) -> Any:
        return self.value


Source = InFile | Installed | Given


def installed() -> dict[str, EntryPoint]:
    """Return the models that installed packages offer, by name."""
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


@cache
def _entry_point(name: str) -> EntryPoint:
    return installed()[name]


@cache
def _imported(path: Path, code: bytes) -> ModuleType:
    """Run a file once. Its module has the same name in every process, so its values unpickle."""
    name = f"model_{hashlib.sha256(bytes(path) + code).hexdigest()[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # it may import its neighbours, as a script can
    try:
        exec(compile(code, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {path}: {explain(error)}. Correct it there.") from None
    return module
