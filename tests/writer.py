"""A process that stores one day after another until it is killed. See test_kills.py."""

import numpy as np
from builders import HOUR, START, settlements

from funding_bt import fetch, import_data, times
from funding_bt.adapters.remote.client import Budget

DAYS = 1000


def write_days(store, url, half, first_day, report):
    """Odd days are imported, this writer's `half` of their hours. Even days are fetched."""
    times.now = lambda: START + DAYS * 24 * HOUR
    Budget.book = lambda self, weight: 0
    for day in range(first_day, DAYS):
        hours = day * 24 + np.arange(half, 24, 2)
        if day % 2:
            import_data(
                settlements(hours, 0.125, premium=[0.0001] * 12), "hyperliquid", store=store
            )
        else:
            start, end = (times.iso_time(START + 24 * HOUR * each) for each in (day, day + 1))
            fetch("hyperliquid", symbols="btc", start=start, end=end, base_url=url, store=store)
        report.send((day + 1, (START + hours * HOUR).tolist()))
