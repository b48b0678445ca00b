"""Where one stage of a run leaves things for the next: scratch files if it has a folder.

So memory does not grow with the number of contracts, and workers hand each other nothing else.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar, cast
from uuid import uuid4

import cloudpickle

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ticket(Generic[Value]):
    path: Path | None
    value: Value | None = None

    def get(self) -> Value:
        if self.path is None:
            return cast(Value, self.value)
        with self.path.open("rb") as file:
            return cast(Value, cloudpickle.load(file))


@dataclass(frozen=True)
class Shelf:
    folder: Path | None = None

    def put(self, value: Value) -> Ticket[Value]:
        if self.folder is None:
            return Ticket(None, value)
        path = self.folder / uuid4().hex
        with path.open("wb") as file:
            cloudpickle.dump(value, file)
        return Ticket(path)


@dataclass(frozen=True)
class Chain(Generic[Value]):
    """The items of several shelved lists, read anew at each pass."""

    tickets: Sequence[Ticket[list[Value]]]

    def __iter__(self) -> Iterator[Value]:
        for ticket in self.tickets:
            yield from ticket.get()
