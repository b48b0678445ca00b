"""Wall-clock timing."""

import time
from collections.abc import Callable


def best_seconds(task: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few runs, which leaves out compiling and most noise."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)
