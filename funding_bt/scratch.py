"""Where one stage of a run leaves values for the next: scratch files, if the run has a folder.

So memory does not grow with the number of contracts, and a task can run on any worker.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar, cast
from uuid import uuid4

import cloudpickle

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ref(Generic[Value]):
    """A reference to a value in a `ScratchStore`."""

    path: Path | None
    value: Value | None = None

    def get(self) -> Value:
        if self.path is None:
            return cast(Value, self.value)
        with self.path.open("rb") as file:
            return cast(Value, cloudpickle.load(file))


@dataclass(frozen=True)
class ScratchStore:
    """Keeps values as files in `folder`, or in memory if there is none."""

    folder: Path | None = None

    def put(self, value: Value) -> Ref[Value]:
        if self.folder is None:
            return Ref(None, value)
        path = self.folder / uuid4().hex
        with path.open("wb") as file:
            cloudpickle.dump(value, file)
        return Ref(path)


@dataclass(frozen=True)
class LazyList(Generic[Value]):
    """The items of several stored lists, read anew at each pass."""

    refs: Sequence[Ref[list[Value]]]

    def __iter__(self) -> Iterator[Value]:
        for ref in self.refs:
            yield from ref.get()
