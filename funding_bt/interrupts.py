"""Waiting and working in ways that Ctrl-C can end."""

from concurrent.futures import Future, wait
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Result = TypeVar("Result")

# Set, for a task's thread, once nobody wants its result.
abandoned: ContextVar[Event] = ContextVar("abandoned")


def awaited(task: Future[Result]) -> Result:
    """Wait for a task and return its result."""
    # In short spells, as polars' signal handler keeps Ctrl-C from ending a long one.
    while not task.done():
        wait([task], timeout=0.1)
    return task.result()


def stop_if_abandoned() -> None:
    """End the calling task if its result is no longer wanted.

    Long loops call this, as a thread cannot be stopped from outside.
    """
    if (event := abandoned.get(None)) is not None and event.is_set():
        raise KeyboardInterrupt
