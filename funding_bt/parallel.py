"""Where tasks run. Tasks are independent and their results come back in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Protocol, TypeVar

import polars as pl

from funding_bt.interrupts import Result, abandoned, awaited

Item = TypeVar("Item")


class Executor(Protocol):
    """Runs tasks, on threads or on a cluster. Tasks must pickle, and must be safe to run twice."""

    @property
    def jobs(self) -> int: ...

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]: ...


def usable_cores() -> int:
    """Count the cores that this process may use, which a container can limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Threads:
    """Runs tasks on `jobs` threads. They suffice, as numba and polars release the GIL."""

    jobs: int

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        if self.jobs == 1:
            yield from map(task, items)
            return
        stop = Event()
        pool = ThreadPoolExecutor(self.jobs, initializer=abandoned.set, initargs=(stop,))
        interrupted = False
        try:
            waiting = deque(pool.submit(task, item) for item in items)
            while waiting:
                yield awaited(waiting.popleft())
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            stop.set()
            pool.shutdown(wait=not interrupted, cancel_futures=True)


def in_parallel(task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map a task over as many threads as polars uses, which `--jobs` lowers."""
    return Threads(pl.thread_pool_size()).map(task, items)
