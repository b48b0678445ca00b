import math
from dataclasses import replace

import numpy as np
import pytest
from builders import read, settlements


def test_sums_of_rates_match_a_plain_loop_whatever_came_before():
    random = np.random.default_rng(0)
    (series,) = read(settlements(8 * np.arange(300), random.normal(1, 3, 300).round(4)))
    start = random.integers(1, 300, 200)
    stop = np.minimum(start + random.integers(0, 40, 200), 300)
    expected = [round(math.fsum(series.rate[a:b]), 12) for a, b in zip(start, stop, strict=True)]
    assert series.paid(start, stop).tolist() == expected

    after_a_spike = replace(series, rate=np.append(1 / 3, series.rate[1:]))
    assert after_a_spike.paid(start, stop).tolist() == expected

    hours = np.where(stop > start, 8 * (stop - start), np.nan)
    assert series.hourly_rate(start, stop) == pytest.approx(expected / hours, nan_ok=True)
