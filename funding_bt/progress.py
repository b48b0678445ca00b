"""Reporting how far a long stage has come, to whoever listens. By default nobody does."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import count
from typing import TypeVar

Item = TypeVar("Item")

# Called with a stage's description, the items done, and their total if that is known.
Listener = Callable[[str, int, int | None], None]

_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Tell `listener` of every stage that this thread starts inside the block."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


def listening_to(
    description: str, callback: Callable[[int, int], None] | None
) -> AbstractContextManager[None]:
    """Call `callback`, if there is one, with the items done and the total of one stage."""

    def listener(current: str, done: int, total: int | None) -> None:
        if callback is not None and current == description:
            callback(done, total or 0)

    return listening(listener)


def stage(description: str, total: int | None = None) -> Callable[[], None]:
    """Start a stage, which lasts until the next one does.

    Returns a function that counts one item as done, and that any thread may call.
    """
    listeners, done = _listeners.get(), count()

    def advance() -> None:
        number = next(done)
        for listener in listeners:
            listener(description, number, total)

    advance()
    return advance


def tracked(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield `items` as a stage, counting each one as it arrives."""
    advance = stage(description, total)
    for item in items:
        advance()
        yield item
