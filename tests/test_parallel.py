from threading import current_thread, main_thread
from types import SimpleNamespace

import pytest

from funding_bt import parallel
from funding_bt.parallel import MANY_TASKS, Threads


@pytest.mark.parametrize(
    ("count", "is_slow", "on_caller"),
    [
        (MANY_TASKS - 1, lambda item: False, 0),
        (MANY_TASKS + 99, lambda item: False, 100),
        (MANY_TASKS + 99, lambda item: item % 2, 100),
        (MANY_TASKS + 99, lambda item: item >= 10, 13),
    ],
)
def test_many_tasks_stay_on_the_callers_thread_while_they_are_quick(
    monkeypatch, count, is_slow, on_caller
):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(parallel, "time", clock)

    def task(item):
        clock.now += is_slow(item)
        return item, current_thread() is main_thread()

    expected = [(item, item < on_caller) for item in range(count)]
    assert list(Threads(2).map(task, iter(range(count)))) == expected
