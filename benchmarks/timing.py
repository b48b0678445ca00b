"""Wall-clock timing."""

import time
from collections.abc import Callable

ENOUGH_SECONDS = 4


def best_seconds(task: Callable[[], object], repeats: int = 20) -> float:
    """The fastest of as many runs as fit in a few seconds, which leaves out most noise."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)
